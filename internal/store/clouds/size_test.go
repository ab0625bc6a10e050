package clouds_test

import (
	"bytes"
	"compress/flate"
	"os"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// Lambda's limits on a zip that is uploaded directly, and on its content.
const (
	maxZippedBytes   = 50_000_000
	maxUnzippedBytes = 250_000_000
)

// The SDKs of the back ends are most of the runner's size.
func TestRunnerFitsInALambdaPackage(t *testing.T) {
	runner, err := os.ReadFile(sandbox.Runner(t))
	storetest.Must(t, err)
	var zipped bytes.Buffer
	compressor, err := flate.NewWriter(&zipped, flate.BestSpeed) // The provider uses the same level.
	storetest.Must(t, err)
	_, err = compressor.Write(runner)
	storetest.Must(t, err)
	storetest.Must(t, compressor.Close())
	if len(runner) > maxUnzippedBytes || zipped.Len() > maxZippedBytes {
		t.Errorf("the runner has %d bytes, and %d zipped; Lambda allows %d and %d", len(runner), zipped.Len(), maxUnzippedBytes, maxZippedBytes)
	}
}
