package sideeffect

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// settingsStore is a bucket of which only the settings can be read. It opens itself for any address.
type settingsStore struct {
	store.Store
	store.SettingsReader
	settings store.Settings
	err      error
}

func (s settingsStore) Open(context.Context, address.Address, store.Access) (store.Store, string, error) {
	return s, "", nil
}
func (settingsStore) Root() address.Address { return "gs://logs/" }
func (settingsStore) Properties() store.Properties {
	return store.Properties{RetainsDeletedObjects: true}
}
func (s settingsStore) GetSettings(context.Context) (store.Settings, error) {
	return s.settings, s.err
}

func TestRetainedStorageIsDescribed(t *testing.T) {
	p := &policy.Policy{Source: "gs://logs/app/", DeleteSource: true}
	if effects := FindRetainedSources(t.Context(), settingsStore{}, p); len(effects) > 0 {
		t.Errorf("a bucket without soft delete has the effects %v", effects)
	}
	retaining := settingsStore{settings: store.Settings{SoftDeleteDays: 7}}
	effects := FindRetainedSources(t.Context(), retaining, p)
	if len(effects) != 1 || !strings.Contains(effects[0].Detail, "gs://logs/, billed, for 7 days") {
		t.Errorf("the source has the effects %v", effects)
	}
	if effects := FindRetainedArchiveFiles(t.Context(), retaining); len(effects) != 1 || !strings.Contains(effects[0].Detail, "erased objects") {
		t.Errorf("the archive has the effects %v", effects)
	}
	if effects := FindRetainedSources(t.Context(), settingsStore{err: errors.New("denied")}, p); len(effects) != 1 || !effects[0].Unknown {
		t.Errorf("unreadable settings have the effects %v", effects)
	}
}

func TestLifecycleRulesForOtherSuffixesOrClassesAreDisjoint(t *testing.T) {
	rule := store.LifecycleRule{Suffixes: []string{".tmp", ".log.gz"}, StorageClasses: []policy.StorageClass{policy.Nearline}}
	for _, test := range []struct {
		selection policy.Select
		expected  bool
	}{
		{policy.Select{}, false},
		{policy.Select{Suffixes: []string{".gz"}}, false},
		{policy.Select{Suffixes: []string{".json"}}, true},
		{policy.Select{StorageClasses: []policy.StorageClass{policy.Standard}}, true},
	} {
		if actual := isSelectionOutsideRule(test.selection, rule); actual != test.expected {
			t.Errorf("isSelectionOutsideRule(%+v) = %t", test.selection, actual)
		}
	}
}
