package fs_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	fsstore "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/fs"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func openDirectory(t testing.TB, dir string) store.Store {
	t.Helper()
	at, err := address.Parse(dir)
	storetest.Must(t, err)
	return fsstore.New(at)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.RunConformance(t, func(t *testing.T) store.Store { return openDirectory(t, t.TempDir()) })
}

func BenchmarkDirectory(b *testing.B) {
	s, body := openDirectory(b, b.TempDir()), storetest.RandomBytes(4096)
	key := func(i int) string { return fmt.Sprintf("logs/2026/03/%07d.json", i) }
	written := 0
	b.Run("put", func(b *testing.B) {
		for ; b.Loop(); written++ {
			_, err := s.Put(b.Context(), key(written), body, store.PutOptions{IfAbsent: true, Attributes: store.Attributes{Mode: 0o644}})
			storetest.Must(b, err)
		}
	})
	b.Run("get", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			_, opened, err := s.Get(b.Context(), store.Ref{Key: key(i % written)})
			storetest.Must(b, err)
			_, err = io.ReadFull(opened, body)
			storetest.Must(b, err)
			storetest.Must(b, opened.Close())
		}
	})
	b.Run("list", func(b *testing.B) {
		for b.Loop() {
			storetest.ListKeys(b, s, store.ListQuery{})
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*written), "ns/file")
	})
}
