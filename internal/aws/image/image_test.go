package image

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func buildImage(t *testing.T, runner string) *Image {
	t.Helper()
	built, err := Build(Runner(runner))
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func TestDigestFollowsTheRunnerAlone(t *testing.T) {
	first := buildImage(t, "one")
	t.Setenv("TZ", "Asia/Tokyo")
	t.Chdir(t.TempDir())
	if again := buildImage(t, "one"); again.Digest != first.Digest {
		t.Errorf("the same runner gave %s, then %s", first.Digest, again.Digest)
	}
	if other := buildImage(t, "two"); other.Digest == first.Digest {
		t.Error("another runner gave the same digest")
	}
}

func TestImageRunsTheRunnerWithoutRootAndTrustsAmazon(t *testing.T) {
	content := buildImage(t, "the runner").content
	layers, err := content.Layers()
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Layer(layers[0]); err != nil {
		t.Fatal(err)
	}
	file, err := content.ConfigFile()
	if err != nil {
		t.Fatal(err)
	}
	if file.Config.User != "65532:65532" || file.Architecture != "amd64" || !file.Created.IsZero() {
		t.Errorf("config = %+v", file)
	}

	files := map[string][]byte{}
	for layer := tar.NewReader(mutate.Extract(content)); ; {
		header, err := layer.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if header.ModTime.Unix() != 0 || header.Mode&0o004 == 0 {
			t.Errorf("%s has time %v and mode %o", header.Name, header.ModTime, header.Mode)
		}
		if files["/"+header.Name], err = io.ReadAll(layer); err != nil {
			t.Fatal(err)
		}
	}
	if got := string(files[file.Config.Entrypoint[0]]); got != "the runner" {
		t.Errorf("the entrypoint holds %q", got)
	}
	var names []string
	for block, rest := pem.Decode(files["/"+rootsFile]); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, root.Subject.CommonName)
	}
	if !slices.Contains(names, "Amazon Root CA 1") {
		t.Errorf("Amazon's root is not among %q", names)
	}
}

func buildExecutable(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Segment elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReadRunnerTakesOnlyWhatCouldStart(t *testing.T) {
	for name, c := range map[string]struct {
		content []byte
		problem string
	}{
		"static":  {buildExecutable(t, elf.EM_X86_64, elf.PT_LOAD), ""},
		"dynamic": {buildExecutable(t, elf.EM_X86_64, elf.PT_INTERP), "CGO_ENABLED=0"},
		"arm":     {buildExecutable(t, elf.EM_AARCH64, elf.PT_LOAD), "not a linux/amd64 program"},
		"text":    {[]byte("#!/bin/sh"), "not a linux/amd64 program"},
		"missing": {nil, "make install"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), RunnerFile)
			if c.content != nil {
				if err := os.WriteFile(path, c.content, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			runner, err := ReadRunner(path)
			if c.problem == "" && (err != nil || !bytes.Equal(runner, c.content)) {
				t.Errorf("ReadRunner() = %d bytes, %v", len(runner), err)
			}
			if c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
				t.Errorf("ReadRunner() = %v, expected %q", err, c.problem)
			}
		})
	}
}
