package bundle

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

var errInjected = errors.New("injected")

type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errInjected }

func newWriter(t testing.TB, dst io.Writer, o Options) *Writer {
	t.Helper()
	w, err := NewWriter(dst, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Abort)
	return w
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestIncompressibleObjectsCostLittleToStoreAndToRead(t *testing.T) {
	objects := newNumberedObjects(slices.Collect(slices.Chunk(randomBytes(4<<20), 64<<10))...)
	objects = append(objects, object{"fills-a-frame", randomBytes(frameSize - tarBlock)})
	eachKind(t, func(t *testing.T, o Options) {
		stored, positions := buildBundle(t, o, objects)
		for _, p := range positions {
			if p.Length > 1<<20 {
				t.Errorf("an object costs %d bytes to read", p.Length)
			}
		}
		if uncompressed := 4<<20 + frameSize; len(stored) > uncompressed+uncompressed/100 {
			t.Errorf("%d bytes are stored as %d", uncompressed, len(stored))
		}
	})
}

func TestLargeObjectStreamsInFlatMemory(t *testing.T) {
	const size = 128 << 20
	for _, format := range []policy.Format{policy.TarZst, policy.Zip} {
		var stored bytes.Buffer
		w := newWriter(t, &stored, Options{Format: format})
		w.maxInFlight = 2
		allocated := allocatedBy(func() {
			addErr := w.Add(Member{Key: "large", Size: size}, zeroReader{})
			positions, err := w.Positions()
			err = errors.Join(addErr, err)
			if err != nil {
				t.Fatal(err)
			}
			if err := w.Close(nil); err != nil {
				t.Fatal(err)
			}
			r := NewReader(format, &stored, 0)
			defer r.Close()
			body, err := r.OpenObject(positions[0], size)
			if err != nil {
				t.Fatal(err)
			}
			if n, err := io.Copy(io.Discard, body); n != size || err != nil {
				t.Fatalf("read %d bytes, error %v", n, err)
			}
		})
		if allocated > size/2 {
			t.Errorf("%s: allocated %d bytes", format, allocated)
		}
	}
}

func TestFailurePoisonsTheWriter(t *testing.T) {
	eachKind(t, func(t *testing.T, o Options) {
		for _, failure := range []struct {
			dst      io.Writer
			body     io.Reader
			expected error
		}{
			{io.Discard, strings.NewReader(""), io.ErrUnexpectedEOF},
			{io.Discard, io.LimitReader(zeroReader{}, frameSize+1), io.ErrUnexpectedEOF},
			{io.Discard, iotest.ErrReader(errInjected), errInjected},
			{failingWriter{}, zeroReader{}, errInjected},
		} {
			w := newWriter(t, failure.dst, o)
			_ = w.Add(Member{Key: "a", Size: 2 * frameSize}, failure.body)
			if err := w.Close(nil); !errors.Is(err, failure.expected) {
				t.Errorf("Close() = %v, expected %v", err, failure.expected)
			}
		}
	})
}

// lossyCodec stands for a fault in a compressor or in memory.
type lossyCodec struct{ zstdCodec }

func (c lossyCodec) encodeFrame(dst, uncompressed []byte) ([]byte, error) {
	return c.zstdCodec.encodeFrame(dst, bytes.ToUpper(uncompressed))
}

func TestFrameThatDecodesDifferentlyIsNeverWritten(t *testing.T) {
	var stored bytes.Buffer
	w := newWriter(t, &stored, Options{Format: policy.TarZst})
	w.layout = &tarLayout{out: countingWriter{dst: &stored}, codec: lossyCodec{}}
	err := errors.Join(w.Add(Member{Key: "a", Size: 1}, strings.NewReader("a")), w.Close(nil))
	if err == nil || !strings.Contains(err.Error(), "decodes to other bytes") || stored.Len() > 0 {
		t.Errorf("wrote %d bytes, error %v", stored.Len(), err)
	}
}

func TestDeflatedZipMemberIsNeverAsLongAsItsObject(t *testing.T) {
	z := newZipLayout(io.Discard)
	var at Position
	m := Member{Key: "a", Size: 20 + int64(len(finalBlock))}
	for _, p := range []piece{{Member: m, first: true}, {Member: m, last: true}} {
		if err := z.writePiece(p, nil, make([]byte, 10), &at); err != nil {
			t.Fatal(err)
		}
	}
	if at.Length == m.Size {
		t.Error("a reader would take the member for a stored one")
	}
}

func TestFastTarHeaderEqualsTheLibrarys(t *testing.T) {
	fast := 0
	for _, directory := range []int{0, 1, 99, 154, 155, 156} {
		for _, file := range []int{1, 98, 99, 100, 101} {
			for _, m := range []Member{
				{Mode: 0o644, ModTime: noon.Add(time.Second - 1)}, {Size: ustarMaxNumber, Mode: fs.ModePerm},
				{Size: ustarMaxNumber + 1}, {ModTime: noon.AddDate(300, 0, 0)}, {Key: "é"},
			} {
				m.Key = strings.TrimPrefix(strings.Repeat("d", directory)+"/"+m.Key+strings.Repeat("f", file), "/")
				expected, err := encodePAXHeader(m)
				if err != nil {
					t.Fatal(err)
				}
				if block := new([tarBlock]byte); fillUSTAR(block, m) {
					if fast++; !bytes.Equal(block[:], expected) {
						t.Fatalf("header of %+v:\n%q, expected\n%q", m, block[:], expected)
					}
				}
			}
		}
	}
	if fast == 0 {
		t.Error("the fast path was never taken")
	}
}

func TestAutoExtractHoldsOnlyPlainKeysInOneGzipMember(t *testing.T) {
	if _, err := NewWriter(io.Discard, Options{Format: policy.TarZst, AutoExtract: true}); err == nil {
		t.Error("tar.zst was accepted")
	}
	var stored bytes.Buffer
	w := newWriter(t, &stored, Options{Format: policy.TarGz, AutoExtract: true})
	for _, add := range []struct {
		key      string
		expected error
	}{{"a", nil}, {"../a", ErrUnsafeName}, {"a", ErrUnsafeName}, {"a/b", ErrUnsafeName}, {"A", nil}} {
		if err := w.Add(Member{Key: add.key, Size: frameSize}, zeroReader{}); !errors.Is(err, add.expected) {
			t.Fatalf("Add(%q) = %v, expected %v", add.key, err, add.expected)
		}
	}
	if err := w.Close(testManifest); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadManifestCopy(policy.TarGz, bytes.NewReader(stored.Bytes()), 100); !errors.Is(err, ErrNoManifest) {
		t.Errorf("ManifestCopy() = %v, expected ErrNoManifest", err)
	}
	first, err := gzip.NewReader(&stored)
	if err != nil {
		t.Fatal(err)
	}
	first.Multistream(false)
	if n, err := io.Copy(io.Discard, first); err != nil || n != 2*(tarBlock+frameSize)+2*tarBlock {
		t.Errorf("the first gzip member holds %d bytes, error %v", n, err)
	}
}

func TestSmallFramesBoundTheReadOfASmallObject(t *testing.T) {
	const size = 4 << 10
	bodies := slices.Repeat([][]byte{randomBytes(size)}, 100)
	bodies[50] = randomBytes(4 * smallFrameSize)
	_, positions := buildBundle(t, Options{Format: policy.TarZst, SmallFrames: true}, newNumberedObjects(bodies...))
	for i, position := range positions {
		if position.Offset+size > smallFrameSize || i != 50 && position.Start == positions[50].Start {
			t.Errorf("object %d is at %+v, expected a frame of at most %d bytes", i, position, smallFrameSize)
		}
	}
}

func TestHighEntropyContentIsStillDeduplicated(t *testing.T) {
	noise := randomBytes(200 << 10)
	if !hasHighEntropy(noise) || hasHighEntropy(logLines(1, len(noise))) {
		t.Error("hasHighEntropy does not distinguish random bytes from text")
	}
	stored, _ := buildBundle(t, Options{Format: policy.TarZst}, newNumberedObjects(slices.Concat(noise, noise, noise, noise)))
	if len(stored) > 2*len(noise) {
		t.Errorf("four copies of %d bytes take %d", len(noise), len(stored))
	}
}
