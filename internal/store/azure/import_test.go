package azure_test

import (
	"archive/tar"
	"bytes"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

const tarKey = "tars/old.tar"

func (f *fixture) putTarFile(class policy.StorageClass) {
	var file bytes.Buffer
	writer := tar.NewWriter(&file)
	storetest.Must(f.t, writer.WriteHeader(&tar.Header{Name: "member", Mode: 0o644, ModTime: time.Now()}))
	storetest.Must(f.t, writer.Close())
	f.putWithOptions(tarKey, file.String(), store.PutOptions{StorageClass: class})
}

func newImportArguments(archive string, flags ...string) []string {
	return slices.Concat([]string{"import", "az://data/tars/", archive, "--key-root", "az://data/members/"}, flags)
}

func TestImportDoesNotDownloadAFileAgainToDeleteIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.putTarFile(policy.Hot)
	var downloadCount atomic.Int64
	f.server.Proxy().SetInterceptor(func(request cloud.Request, _ *http.Request) cloud.Action {
		if request.Operation == cloud.OperationGet && request.Key == tarKey {
			downloadCount.Add(1)
		}
		return cloud.Action{}
	})
	f.runCommand(nil, 0, newImportArguments(t.TempDir()))
	expectedCount := downloadCount.Swap(0)
	f.runCommand(nil, 0, newImportArguments(t.TempDir(), "--delete-source"))
	storetest.AssertEqual(t, "download count", downloadCount.Load(), expectedCount)
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
}

func TestDeleteOfAnArchiveTierSourceRemovesItsRetrievedCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.SetRehydrationDelay(time.Hour)
	f.putTarFile(policy.AzureArchive)
	arguments := newImportArguments(t.TempDir(), "--retrieve", "--delete-source")
	f.runCommand(nil, 4, arguments)
	f.server.CompleteRehydrations()
	f.runCommand(nil, 0, arguments)
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
}
