package runner

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"fmt"
	"io"
	"path"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptInventory delivers a CSV file as S3 Inventory would.
func scriptInventory(ts *testscript.TestScript, args []string) {
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	_, err := io.WriteString(compressor, ts.ReadFile(args[2]))
	ts.Check(err)
	ts.Check(compressor.Close())

	bucket, report := getScriptBucket(ts, args[3])
	key := path.Join(report, "../data", args[2]+".gz")
	manifest := fmt.Appendf(nil,
		`{"sourceBucket":%q,"fileFormat":"CSV","fileSchema":%q,"files":[{"key":%q,"size":%d,"MD5checksum":"%x"}]}`,
		args[0], args[1], key, data.Len(), md5.Sum(data.Bytes()))
	bucket.PutBytes(key, data.Bytes())
	bucket.PutBytes(report+"manifest.json", manifest)
	bucket.PutBytes(report+"manifest.checksum", fmt.Appendf(nil, "%x", md5.Sum(manifest)))
}
