package fs

import (
	"bytes"
	"os"
)

// holeBytes is the smallest hole on common file systems.
const holeBytes = 4096

var zeroBlock [holeBytes]byte

// writeSparse writes data at offset in a new file, and skips each block of zeros. The caller sets the file's size.
func writeSparse(file *os.File, data []byte, offset int64) error {
	runStart := 0
	for start := 0; start < len(data); {
		end := min(start+holeBytes-int((offset+int64(start))%holeBytes), len(data))
		if bytes.Equal(data[start:end], zeroBlock[:end-start]) {
			if _, err := file.WriteAt(data[runStart:start], offset+int64(runStart)); err != nil {
				return err
			}
			runStart = end
		}
		start = end
	}
	_, err := file.WriteAt(data[runStart:], offset+int64(runStart))
	return err
}
