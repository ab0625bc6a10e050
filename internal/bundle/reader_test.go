package bundle

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

func TestTruncationIsDamageButAFailedFetchIsNot(t *testing.T) {
	objects := newNumberedObjects(logLines(1, 5000), logLines(2, 2*frameSize))
	eachKind(t, func(t *testing.T, o Options) {
		stored, positions := buildBundle(t, o, objects)
		for i, p := range positions {
			cut := stored[:p.Start+p.Length/2]
			for ending, expected := range map[error]error{io.EOF: ErrCorrupt, io.ErrUnexpectedEOF: io.ErrUnexpectedEOF, errInjected: errInjected} {
				open := func() io.Reader { return io.MultiReader(bytes.NewReader(cut), iotest.ErrReader(ending)) }
				_, objectErr := readObject(NewReader(o.Format, open(), 0), p, len(objects[i].body))
				_, copyErr := ReadManifestCopy(o.Format, open(), 100)
				for _, err := range []error{objectErr, copyErr} {
					if !errors.Is(err, expected) || errors.Is(err, ErrCorrupt) != errors.Is(expected, ErrCorrupt) {
						t.Errorf("object %d, ending in %v: error %v", i, ending, err)
					}
				}
			}
		}
	})
}

func TestFlippedBitSpoilsOnlyItsOwnFrame(t *testing.T) {
	objects := newNumberedObjects(randomBytes(frameSize/2+1), randomBytes(frameSize+1), logLines(1, 100))
	for _, format := range []policy.Format{policy.TarZst, policy.TarGz} {
		stored, positions := buildBundle(t, Options{Format: format}, objects)
		stored[positions[0].Length/2] ^= 1
		stored[positions[1].Start+positions[1].Length-2] ^= 1
		r := NewReader(format, bytes.NewReader(stored), 0)
		for i, expected := range []error{ErrCorrupt, ErrCorrupt, nil} {
			if _, err := readObject(r, positions[i], len(objects[i].body)); !errors.Is(err, expected) {
				t.Errorf("%s: object %d: error %v, expected %v", format, i, err, expected)
			}
		}
	}
}

func TestOtherFilesAreNoBundles(t *testing.T) {
	for _, format := range formats {
		for _, content := range []string{"", "hello", strings.Repeat("not a bundle\n", 500)} {
			if _, err := ReadManifestCopy(format, strings.NewReader(content), 100); !errors.Is(err, ErrCorrupt) {
				t.Errorf("%s of %d bytes: error %v", format, len(content), err)
			}
		}
		stored, _ := buildBundle(t, Options{Format: format}, nil)
		if _, err := ReadManifestCopy(format, bytes.NewReader(stored), 3); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s with an oversized manifest: error %v", format, err)
		}
	}
}

func TestOversizedFrameIsRefusedInBoundedMemory(t *testing.T) {
	uncompressed := make([]byte, 64<<20)
	for format, c := range map[policy.Format]codec{policy.TarZst: zstdCodec{}, policy.TarGz: gzipMember, policy.Zip: deflateStream} {
		bomb, err := c.encodeFrame(nil, uncompressed)
		if err != nil {
			t.Fatal(err)
		}
		for _, length := range []int64{int64(len(bomb)), 1 << 40} {
			allocated := allocatedBy(func() { _, err = readObject(NewReader(format, bytes.NewReader(bomb), 0), Position{Length: length}, 10) })
			if !errors.Is(err, ErrCorrupt) || allocated > 8<<20 {
				t.Errorf("%s: allocated %d bytes, error %v", format, allocated, err)
			}
		}
	}
}

func TestRawBundleIsItsObject(t *testing.T) {
	got, err := readObject(NewReader(policy.Raw, strings.NewReader("whole"), 0), Position{Length: 5}, 5)
	if string(got) != "whole" || err != nil {
		t.Errorf("read %q, error %v", got, err)
	}
}

func TestSpansJoinNeighboursWithinTheLimits(t *testing.T) {
	positions := []Position{{0, 10, 0}, {0, 10, 7}, {15, 10, 0}, {25, 10, 0}, {41, 99, 0}, {41, 99, 5}, {500, 0, 0}}
	expected := []Span{{0, 25, 0, 3}, {25, 10, 3, 4}, {41, 99, 4, 6}, {500, 0, 6, 7}}
	if got := GroupIntoSpans(positions, 5, 30); !slices.Equal(got, expected) {
		t.Errorf("Spans() = %v, expected %v", got, expected)
	}
}

func FuzzRead(f *testing.F) {
	for i, format := range formats {
		stored, positions := buildBundle(f, Options{Format: format}, newNumberedObjects(logLines(1, 300)))
		f.Add(uint8(i), stored, positions[0].Start, positions[0].Length, positions[0].Offset, 300)
		f.Add(uint8(i), stored, int64(0), int64(len(stored)), int64(0), 2*frameSize)
	}
	f.Fuzz(func(t *testing.T, kind uint8, stored []byte, start, length, offset int64, size int) {
		format := formats[int(kind)%len(formats)]
		r := NewReader(format, bytes.NewReader(stored), 0)
		defer r.Close()
		if got, err := readObject(r, Position{start, length, offset}, size); !errors.Is(err, ErrCorrupt) && (err != nil || len(got) != size) {
			t.Errorf("read %d of %d bytes, error %v", len(got), size, err)
		}
		if _, err := ReadManifestCopy(format, bytes.NewReader(stored), 1<<20); err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNoManifest) {
			t.Errorf("ManifestCopy() = %v", err)
		}
	})
}
