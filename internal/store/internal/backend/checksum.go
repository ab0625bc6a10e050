package backend

import (
	"encoding/base64"
	"encoding/binary"
)

// The prefixes of PutResult.Checksum.
const (
	CRCPrefix    = "CRC64NVME:"
	SHA256Prefix = "SHA256:"
)

// FormatCRC returns sum in base64, as S3 sends it.
func FormatCRC(sum uint64) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, sum))
}
