package archiver

import (
	"io"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/disksort"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
)

const (
	// maxSpoolSize bounds the temporary file of one bundle. A larger file fills a bundle of the default size by itself.
	maxSpoolSize = 256 << 20
	// activeFileAge is the age below which a file is likely to change while it is read.
	activeFileAge = 10 * time.Minute
)

// shouldSpool reports whether the streamed file of row is copied to a temporary file before it enters the bundle. A
// change during the read then skips only that file, where it would abort the bundle and repeat its upload.
func (r *pipelineRun) shouldSpool(row *manifest.Row) bool {
	if r.properties.IsRemote || row.Size > maxSpoolSize || r.isSpoolUnavailable.Load() {
		return false
	}
	return r.hasAbortedBundle.Load() || time.Since(row.LastModified) < activeFileAge
}

// spoolBody copies body to a temporary file, which the caller must release.
func spoolBody(body io.Reader) (disksort.Scratch, error) {
	file, err := disksort.NewScratch()
	if err == nil {
		_, err = io.Copy(struct{ io.Writer }{file}, body) // Scratch.Write adds advice to its errors, and ReadFrom would bypass it.
	}
	return file, err
}
