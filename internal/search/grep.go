package search

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
)

// MaxLineBytes is the length of the longest line that Grep searches. An object with a longer one is a Problem.
const MaxLineBytes = 8 << 20

// GrepOptions configures Grep.
type GrepOptions struct {
	Pattern *regexp.Regexp
	// FirstMatchOnly visits at most one line of each object.
	FirstMatchOnly bool
	ReportProblem  func(Problem)
}

// Line is a line that matches. Text has no line ending, and is valid only until the visitor returns.
type Line struct {
	Copy   *catalog.Copy
	Number uint64
	Text   []byte
}

// Grep visits the matching lines of the selected objects in order of address, decompressing gzipped ones. No line of an
// object is visited before its SHA-256 is verified. An offline bundle fails with store.ErrOffline: see Prepare.
func Grep(ctx context.Context, archive *reader.Reader, query reader.Query, options GrepOptions, visit func(Line) error) (Stats, error) {
	m := &matcher{GrepOptions: options, literal: findRequiredLiteral(options.Pattern)}
	p := pipeline{
		mapObject:     m.matchObject,
		reportProblem: options.ReportProblem,
		consumeObject: func(c *catalog.Copy, records iter.Seq[[]byte]) error {
			for record := range records {
				number, length := binary.Uvarint(record)
				if err := visit(Line{c, number, record[length:]}); err != nil {
					return err
				}
			}
			return nil
		},
	}
	return p.runQuery(ctx, archive, query)
}

// findRequiredLiteral returns the longest text that every match of pattern contains, as far as its top level shows one.
// Searching for that text first is many times faster than running the pattern on each line.
func findRequiredLiteral(pattern *regexp.Regexp) []byte {
	parsed, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return nil
	}
	parts := []*syntax.Regexp{parsed}
	if parsed.Op == syntax.OpConcat {
		parts = parsed.Sub
	}
	var longest []rune
	for _, part := range parts {
		// U+FFFD also matches invalid UTF-8.
		isExact := part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 && !slices.Contains(part.Rune, '\uFFFD')
		if isExact && len(part.Rune) > len(longest) {
			longest = part.Rune
		}
	}
	return []byte(string(longest))
}

type matcher struct {
	GrepOptions
	literal []byte
}

var decompressors = sync.Pool{New: func() any { return new(decompressor) }}

// matchObject emits each matching line of body, preceded by its number as a varint.
func (m *matcher) matchObject(body io.Reader, emit func([]byte) error) error {
	gzipped := decompressors.Get().(*decompressor)
	defer decompressors.Put(gzipped)
	block := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(block)
	scanner := bufio.NewScanner(gzipped.openContent(body))
	scanner.Buffer(block[:], MaxLineBytes)
	scanner.Split(splitAfterLastLine)
	var lineCount uint64
	var record []byte
	for isDone := false; scanner.Scan(); {
		for text := scanner.Bytes(); len(text) > 0 && !isDone; {
			start := bytes.Index(text, m.literal)
			if start < 0 {
				lineCount += uint64(bytes.Count(text, []byte{'\n'}))
				break
			}
			start = bytes.LastIndexByte(text[:start], '\n') + 1
			lineCount += uint64(bytes.Count(text[:start], []byte{'\n'})) + 1
			var line []byte
			line, text, _ = bytes.Cut(text[start:], []byte{'\n'})
			line = bytes.TrimSuffix(line, []byte{'\r'})
			if !m.Pattern.Match(line) {
				continue
			}
			record = append(binary.AppendUvarint(record[:0], lineCount), line...)
			if err := emit(record); err != nil {
				return err
			}
			isDone = m.FirstMatchOnly
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%w: a line is longer than %d MiB; search the output of `archiver cat`", errUnreadableContent, MaxLineBytes>>20)
	}
	return scanner.Err()
}

// splitAfterLastLine is a bufio.SplitFunc whose tokens are runs of whole lines.
func splitAfterLastLine(data []byte, isEOF bool) (advance int, token []byte, err error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if isEOF {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
