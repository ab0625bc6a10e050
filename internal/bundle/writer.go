package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	maxFramesInFlight = 8
	// maxFramePieces bounds a zip's frame of empty members, which take no room in it.
	maxFramePieces = frameSize / tarBlock
	// maxKeyBytes is above any file system's longest path, and fits a zip's header even when escaped.
	maxKeyBytes = 16 << 10
	defaultMode = 0o644
)

var errClosed = errors.New("the bundle is closed")

// Options say what kind of bundle to write.
type Options struct {
	Format policy.Format
	// AutoExtract writes what Snowball unpacks on import: names equal keys, and there is no copy of the manifest.
	AutoExtract bool
	// SmallFrames makes reading one small object cheaper, and compression slightly worse. It is for bundles that can be
	// read without a retrieval.
	SmallFrames bool
}

// Member describes an object to add. A zero Mode is written as 0644.
type Member struct {
	Key     string
	Size    int64
	ModTime time.Time
	Mode    fs.FileMode
	File    store.FileAttributes
}

// A frame is the unit of compression: whole members, or part of one member that is larger than a frame.
type frame struct {
	memory               *buffer
	uncompressed, stored []byte
	pieces               []piece
	compressResult       chan error
}

// A piece is the part of a member's body that lies in one frame.
type piece struct {
	// Member's Key is the name in the bundle.
	Member
	number      int
	from, to    int
	first, last bool
	// storedTo is where a zip's piece ends in the frame's stored bytes.
	storedTo int
}

var frames = pool[*frame]{create: func() *frame { return new(frame) }}

func (f *frame) returnToPool() {
	buffers.put(f.memory)
	clear(f.pieces)
	f.memory = nil
	f.uncompressed = nil
	f.stored = f.stored[:0]
	f.pieces = f.pieces[:0]
	frames.put(f)
}

// A layout is a file format. Only compressFrame is called concurrently.
type layout interface {
	// getHeader returns the bytes before a member's body, and the number of zero bytes after it.
	getHeader(m Member) (header []byte, padding int, err error)
	// getTrailer returns the bytes after the last member.
	getTrailer() []byte
	compressFrame(f *frame) error
	// writeFrame writes a compressed frame, and records the positions of its pieces.
	writeFrame(f *frame, positions []Position) error
	writeEnd() error
}

// Writer writes one bundle. It compresses on other goroutines, but writes only during its own calls, and is not safe
// for concurrent use.
type Writer struct {
	layout      layout
	autoExtract bool
	isZip       bool
	// sharedFrameSize is the size beyond which a frame takes no further member.
	sharedFrameSize int64
	// lastDirectory holds the previous file.
	lastDirectory string
	names         *names
	positions     []Position
	newestModTime time.Time

	currentFrame *frame
	inFlight     []*frame
	maxInFlight  int
	err          error
}

// NewWriter begins a bundle. The caller ends it with Close or Abort.
func NewWriter(dst io.Writer, o Options) (*Writer, error) {
	w := &Writer{
		autoExtract:     o.AutoExtract,
		sharedFrameSize: frameSize,
		isZip:           o.Format == policy.Zip,
		names:           newNames(o.AutoExtract),
		maxInFlight:     min(runtime.GOMAXPROCS(0), maxFramesInFlight),
	}
	if o.SmallFrames {
		w.sharedFrameSize = smallFrameSize
	}
	switch {
	case o.Format == policy.Zip:
		w.layout = newZipLayout(dst)
	case o.Format == policy.Tar:
		w.layout = &tarLayout{out: countingWriter{dst: dst}}
	case o.Format == policy.TarGz && o.AutoExtract:
		w.layout = &singleGzipLayout{out: countingWriter{dst: dst}, codec: deflateBlocks}
	case o.Format == policy.TarGz:
		w.layout = &tarLayout{out: countingWriter{dst: dst}, codec: gzipMember}
	case o.Format == policy.TarZst && o.AutoExtract:
		return nil, errors.New("tar.zst is not a format that Snowball extracts: choose tar, tar.gz or zip")
	case o.Format == policy.TarZst:
		w.layout = &tarLayout{out: countingWriter{dst: dst}, codec: zstdCodec{}}
	default:
		return nil, fmt.Errorf("%q is not a bundle format: choose tar.zst, tar.gz, tar or zip", o.Format)
	}
	return w, nil
}

// Add reads exactly m.Size bytes from body. After ErrUnsafeName, which only AutoExtract gives, the writer is still
// usable; after any other error it is not.
func (w *Writer) Add(m Member, body io.Reader) error {
	if w.err != nil {
		return w.err
	}
	key := m.Key
	if key == "" || len(key) > maxKeyBytes || m.Size < 0 {
		return w.abortWithError(fmt.Errorf("add %.100q of %d bytes: a member needs a size, and a key of 1 to %d bytes", key, m.Size, maxKeyBytes))
	}
	problem := w.names.claimName(key, m.File.Type == store.EmptyDirectory)
	if problem != "" && w.autoExtract {
		return fmt.Errorf("%w: %s", ErrUnsafeName, problem)
	}
	// A zip holds a link's target as its content, and the row says that there is none.
	if problem != "" || w.isZip && m.File.Type == store.SymbolicLink {
		m.Key = formatEscapedName(key, len(w.positions))
		m.File.Parents = nil
	}
	if err := w.addMember(m, body); err != nil {
		return w.abortWithError(fmt.Errorf("add %s: %w", address.Printable(key), err))
	}
	return nil
}

// addMember writes the parent directories of m and then m, and gives m the next entry of positions.
func (w *Writer) addMember(m Member, body io.Reader) error {
	if err := w.addParents(m); err != nil {
		return err
	}
	m.Mode = cmp.Or(m.Mode, defaultMode)
	w.positions = append(w.positions, Position{})
	return w.writeMember(m, body, len(w.positions)-1)
}

// writeMember appends the header, body and padding of m to as many frames as they need. number is its index in positions, or
// noPosition for a header alone.
func (w *Writer) writeMember(m Member, body io.Reader, number int) error {
	if m.ModTime.After(w.newestModTime) {
		w.newestModTime = m.ModTime
	}
	header, padding, err := w.layout.getHeader(m)
	if err != nil {
		return err
	}
	if err := w.reserveSpace(int64(len(header)+padding) + m.Size); err != nil {
		return err
	}
	w.currentFrame.uncompressed = append(w.currentFrame.uncompressed, header...)
	if number == noPosition {
		return nil
	}
	p := piece{Member: m, number: number, first: true}
	for left := m.Size; ; p.first = false {
		f := w.currentFrame
		p.from = len(f.uncompressed)
		p.to = p.from + int(min(left, int64(frameSize-p.from)))
		f.uncompressed = f.uncompressed[:p.to]
		if _, err := io.ReadFull(body, f.uncompressed[p.from:]); err == io.EOF {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		left -= int64(p.to - p.from)
		p.last = left == 0
		f.pieces = append(f.pieces, p)
		if p.last {
			break
		}
		if err := w.reserveSpace(left); err != nil {
			return err
		}
	}
	w.currentFrame.uncompressed = append(w.currentFrame.uncompressed, zeros[:padding]...)
	if !p.first {
		// A large member shares no frame, so two ranges are either the same or apart.
		return w.submitFrame()
	}
	return nil
}

// reserveSpace starts a new frame unless the current one has room for size bytes.
func (w *Writer) reserveSpace(size int64) error {
	if f := w.currentFrame; f != nil && int64(len(f.uncompressed))+size <= w.sharedFrameSize && len(f.pieces) < maxFramePieces {
		return nil
	}
	if err := w.submitFrame(); err != nil {
		return err
	}
	w.currentFrame = frames.get()
	w.currentFrame.memory = buffers.get()
	w.currentFrame.uncompressed = w.currentFrame.memory.data[:0]
	return nil
}

// submitFrame starts to compress the current frame, if any, and writes earlier ones until at most maxInFlight remain.
func (w *Writer) submitFrame() error {
	f := w.currentFrame
	if f == nil {
		return nil
	}
	w.currentFrame = nil
	w.inFlight = append(w.inFlight, f)
	f.compressResult = make(chan error, 1) // A pooled channel could not cross the boundary of a synctest bubble.
	go func() { f.compressResult <- w.layout.compressFrame(f) }()
	return w.writeReadyFrames(w.maxInFlight)
}

// writeReadyFrames writes out the frames that are ready, and waits until at most keep are left.
func (w *Writer) writeReadyFrames(keep int) error {
	for len(w.inFlight) > keep || len(w.inFlight) > 0 && len(w.inFlight[0].compressResult) > 0 {
		f := w.inFlight[0]
		w.inFlight = w.inFlight[1:]
		err := <-f.compressResult
		if err == nil {
			err = w.layout.writeFrame(f, w.positions)
		}
		f.returnToPool()
		if err != nil {
			return err
		}
	}
	return nil
}

// flushFrames compresses and writes the current frame and all those in flight.
func (w *Writer) flushFrames() error {
	if err := w.submitFrame(); err != nil {
		return err
	}
	return w.writeReadyFrames(0)
}

// Positions ends the current frame and says where each member is, in the order of Add. Call it before Close.
func (w *Writer) Positions() ([]Position, error) {
	if w.err != nil {
		return nil, w.err
	}
	if err := w.flushFrames(); err != nil {
		return nil, w.abortWithError(err)
	}
	return w.positions[:len(w.positions):len(w.positions)], nil
}

// Close appends the copy of the manifest, except with AutoExtract, and ends the file.
func (w *Writer) Close(manifest []byte) error {
	if w.err != nil {
		return w.err
	}
	if err := w.writeEnd(manifest); err != nil {
		return w.abortWithError(err)
	}
	w.Abort()
	return nil
}

// writeEnd writes the copy of manifest, unless autoExtract is set, and then the format's trailer.
func (w *Writer) writeEnd(manifest []byte) error {
	if !w.autoExtract {
		m := Member{Key: ManifestName, Size: int64(len(manifest)), ModTime: w.newestModTime}
		if err := w.addMember(m, bytes.NewReader(manifest)); err != nil {
			return err
		}
	}
	trailer := w.layout.getTrailer()
	if err := w.reserveSpace(int64(len(trailer))); err != nil {
		return err
	}
	w.currentFrame.uncompressed = append(w.currentFrame.uncompressed, trailer...)
	if err := w.flushFrames(); err != nil {
		return err
	}
	return w.layout.writeEnd()
}

// Abort waits for the writer's goroutines and frees its memory. It does nothing after Close.
func (w *Writer) Abort() {
	for _, f := range w.inFlight {
		<-f.compressResult //nolint:errcheck // The frame is dropped either way.
		f.returnToPool()
	}
	if w.currentFrame != nil {
		w.currentFrame.returnToPool()
	}
	w.currentFrame = nil
	w.inFlight = nil
	w.names = nil
	if w.err == nil {
		w.err = errClosed
	}
}

func (w *Writer) abortWithError(err error) error {
	w.err = err
	w.Abort()
	return err
}

type countingWriter struct {
	dst     io.Writer
	written int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.dst.Write(p)
	c.written += int64(n)
	return n, err
}
