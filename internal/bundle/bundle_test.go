package bundle

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

var (
	formats      = []policy.Format{policy.TarZst, policy.TarGz, policy.Tar, policy.Zip}
	noon         = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	testManifest = []byte("the manifest")
)

type object struct {
	key  string
	body []byte
}

func randomBytes(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
	return body
}

func logLines(seed uint64, size int) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	var body []byte
	for len(body) < size {
		body = fmt.Appendf(body, `{"time":"2026-03-01T12:%02d:%02dZ","level":"info","service":"checkout","path":"/orders/%d","status":200,"request":"%08x"}`+"\n",
			random.IntN(60), random.IntN(60), random.IntN(5000), random.Uint32())
	}
	return body[:size]
}

func newNumberedObjects(bodies ...[]byte) []object {
	objects := make([]object, len(bodies))
	for i, body := range bodies {
		objects[i] = object{fmt.Sprintf("app/2026/03/01/events-%07d.json", i), body}
	}
	return objects
}

func writeBundle(t testing.TB, dst io.Writer, o Options, objects []object, manifest []byte) []Position {
	t.Helper()
	w, err := NewWriter(dst, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range objects {
		if err := w.Add(Member{Key: each.key, Size: int64(len(each.body)), ModTime: noon}, bytes.NewReader(each.body)); err != nil {
			t.Fatal(err)
		}
	}
	positions, err := w.Positions()
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Close(manifest); err != nil {
		t.Fatal(err)
	}
	return positions
}

func buildBundle(t testing.TB, o Options, objects []object) ([]byte, []Position) {
	t.Helper()
	var stored bytes.Buffer
	positions := writeBundle(t, &stored, o, objects, testManifest)
	return stored.Bytes(), positions
}

func readObject(r *Reader, p Position, size int) ([]byte, error) {
	body, err := r.OpenObject(p, int64(size))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

func eachKind(t *testing.T, test func(*testing.T, Options)) {
	t.Helper()
	for _, format := range formats {
		t.Run(string(format), func(t *testing.T) { test(t, Options{Format: format}) })
	}
	t.Run("small frames", func(t *testing.T) { test(t, Options{Format: policy.TarZst, SmallFrames: true}) })
	t.Run("auto-extract", func(t *testing.T) { test(t, Options{Format: policy.TarGz, AutoExtract: true}) })
}

func TestObjectsComeBackAloneAndTogether(t *testing.T) {
	text := logLines(1, 6<<20)
	objects := newNumberedObjects(nil, text, nil, text[:1], text[:4096], randomBytes(4096), randomBytes(2*frameSize), text[:511],
		text[:frameSize-tarBlock], text[:frameSize-tarBlock+1], randomBytes(frameSize), text[:frameSize+1],
		text[:2*frameSize-tarBlock], nil)
	eachKind(t, func(t *testing.T, o Options) {
		stored, positions := buildBundle(t, o, objects)
		together := NewReader(o.Format, bytes.NewReader(stored), 0)
		defer together.Close()
		for i, p := range positions {
			alone := NewReader(o.Format, bytes.NewReader(stored[p.Start:p.Start+p.Length]), p.Start)
			for _, r := range []*Reader{alone, together} {
				if got, err := readObject(r, p, len(objects[i].body)); err != nil || !bytes.Equal(got, objects[i].body) {
					t.Fatalf("object %d at %+v: %d bytes, error %v", i, p, len(got), err)
				}
			}
			alone.Close()
			if i > 0 && p.Compare(positions[i-1]) <= 0 {
				t.Errorf("position %d, %+v, does not follow %+v", i, p, positions[i-1])
			}
		}
	})
}

func TestManifestCopyIsFoundBehindSmallAndLargeMembers(t *testing.T) {
	objects := append(newNumberedObjects(nil, logLines(1, 100), randomBytes(frameSize+1)), object{ManifestName, []byte("an impostor")})
	for _, format := range formats {
		for _, manifest := range [][]byte{testManifest, logLines(2, 5000), randomBytes(frameSize + 2)} {
			var stored bytes.Buffer
			writeBundle(t, &stored, Options{Format: format}, objects, manifest)
			if got, err := ReadManifestCopy(format, &stored, int64(len(manifest))); err != nil || !bytes.Equal(got, manifest) {
				t.Errorf("%s: %d of %d bytes, error %v", format, len(got), len(manifest), err)
			}
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	const count, size = 5000, 4096
	for _, data := range []object{{"json", logLines(1, count*size)}, {"random", randomBytes(count * size)}} {
		bodies := make([][]byte, count)
		for i := range bodies {
			bodies[i] = data.body[i*size:][:size-i%500]
		}
		objects := newNumberedObjects(bodies...)
		for _, format := range formats {
			b.Run(data.key+"/"+string(format), func(b *testing.B) {
				out := countingWriter{dst: io.Discard}
				b.ReportAllocs()
				for b.Loop() {
					writeBundle(b, &out, Options{Format: format}, objects, nil)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/object")
				b.ReportMetric(float64(out.written)/float64(b.N*count), "B/object")
			})
		}
	}
}
