package azure_test

import (
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.RunConformance(t, func(t *testing.T) store.Store { return newFixture(t).Store })
}

func TestConformanceWithVersioning(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]func(*testing.T, store.Store){
		"round trips": storetest.CheckRoundTrips, "removal": storetest.CheckRemoval, "conditional delete": storetest.CheckConditionalDelete,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.server.EnableVersioning(containerName)
			check(t, f.Store)
		})
	}
}
