//go:build soak

package bundle

import (
	"bytes"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// pastFourGiB writes a huge member and a small one behind it, reads both back, and returns the file's path.
func pastFourGiB(t *testing.T, format policy.Format, size int64, huge io.Reader) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "bundle."+string(format)))
	must(err)
	defer func() { must(file.Close()) }()
	written, read := crc32.NewIEEE(), crc32.NewIEEE()
	w := newWriter(t, file, Options{Format: format})
	must(w.Add(Member{Key: "huge", Size: size}, io.TeeReader(huge, written)))
	must(w.Add(Member{Key: "behind", Size: 5}, strings.NewReader("small")))
	positions, err := w.Positions()
	must(err)
	must(w.Close(testManifest))

	r := NewReader(format, io.NewSectionReader(file, 0, 2*size), 0)
	defer r.Close()
	body, err := r.OpenObject(positions[0], size)
	must(err)
	_, err = io.Copy(read, body)
	must(err)
	small, err := readObject(r, positions[1], 5)
	must(err)
	manifest, err := ReadManifestCopy(format, io.NewSectionReader(file, 0, 2*size), 100)
	must(err)
	if read.Sum32() != written.Sum32() || string(small) != "small" || !bytes.Equal(manifest, testManifest) {
		t.Error("other bytes came back")
	}
	return file.Name()
}

func TestSoakZipPastFourGiB(t *testing.T) {
	wantZipEntries(t, pastFourGiB(t, policy.Zip, 4<<30+1, rand.NewChaCha8([32]byte{})), 3)
}

func TestSoakTarMemberPastEightGiB(t *testing.T) {
	path := pastFourGiB(t, policy.TarZst, 8<<30+1, zeroReader{})
	if list := runTool(t, "", "tar", "--use-compress-program", sandbox.Tool(t, "zstd"), "-tvf", path); !strings.Contains(list, " 8589934593 ") {
		t.Errorf("tar lists:\n%s", list)
	}
}
