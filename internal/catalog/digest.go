package catalog

import (
	"crypto/sha256"
	"encoding/binary"
)

// digest is a truncated SHA-256 of some strings, for sets that are too large to keep the strings.
type digest [16]byte

func computeDigest(texts ...string) digest {
	data := make([]byte, 0, 256)
	for _, text := range texts {
		data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
	}
	sum := sha256.Sum256(data)
	return digest(sum[:])
}
