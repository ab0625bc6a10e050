// Package image makes the runner's container image from the binary that ships beside the provider.
package image

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// RunnerFile is the name of the static Linux runner in a release, in the provider's directory.
const RunnerFile = "archiver-linux-amd64"

// Runner is a static linux/amd64 executable.
type Runner []byte

// FindRunner reads RunnerFile from the directory of the current executable.
func FindRunner() (Runner, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find the provider's directory: %w", err)
	}
	return ReadRunner(filepath.Join(filepath.Dir(self), RunnerFile))
}

// ReadRunner reads the runner at path, and rejects a file that is not a static linux/amd64 executable.
func ReadRunner(path string) (Runner, error) {
	const remedy = "install the provider from a release or with `make install`, or set `image`"
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the runner %s is missing: %s", path, remedy)
	} else if err != nil {
		return nil, fmt.Errorf("read the runner: %w", err)
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil || file.Machine != elf.EM_X86_64 {
		return nil, fmt.Errorf("the runner %s is damaged or is not a linux/amd64 program: %s", path, remedy)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("the runner %s is dynamically linked: build it with CGO_ENABLED=0, %s", path, remedy)
	}
	return data, nil
}
