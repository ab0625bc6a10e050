package catalog_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const restoreMarkerPrefix = "a/state/holds/"

// writeDailyRestoreMarkers writes a marker for one object a day, and returns those objects in key order.
func (f *fixture) writeDailyRestoreMarkers(c *catalog.Catalog, keyPrefix string, dayCount int) (objects []store.Object) {
	for i := range dayCount {
		f.s3.Clock.Advance(24 * time.Hour)
		object := store.Object{Key: fmt.Sprintf("%s%03d", keyPrefix, i), LastModified: f.s3.Clock.Now()}
		restored := []catalog.RestoredObject{{Address: root.Join(object.Key), SHA256: [32]byte{byte(i)}}}
		f.requireNoError(c.WriteRestoreMarkers(f.t.Context(), restored, object.LastModified.Add(time.Hour).UTC()))
		objects = append(objects, object)
	}
	return objects
}

func (f *fixture) readRestoreMarkers() *catalog.RestoreMarkers {
	markers, err := f.openCatalog().ReadRestoreMarkers(f.t.Context())
	f.requireNoError(err)
	return markers
}

// findRestoreMarkers returns the distinct markers of objects.
func (f *fixture) findRestoreMarkers(markers *catalog.RestoreMarkers, objects []store.Object) map[int][]catalog.RestoreMarker {
	found, err := markers.Find(f.t.Context(), root, objects)
	f.requireNoError(err)
	for i := range found {
		found[i] = slices.Compact(found[i])
	}
	return found
}

func TestCompactionKeepsEveryRestoreMarker(t *testing.T) {
	f := newFixture(t, "")
	c := f.openCatalog()
	var objects []store.Object
	for _, keyPrefix := range []string{"a", "b"} {
		objects = append(objects, f.writeDailyRestoreMarkers(c, keyPrefix, 20)...)
		expected := f.findRestoreMarkers(f.readRestoreMarkers(), objects)
		listedEarlier := f.readRestoreMarkers()
		f.requireNoError(c.CompactRestoreMarkers(t.Context(), f.s3.Clock.Now()))
		if files := f.archiveBucket.Keys(restoreMarkerPrefix); len(files) != 1 || len(expected) != len(objects) {
			t.Fatalf("files = %q with %d markers, expected one file and %d markers", files, len(expected), len(objects))
		}
		for _, markers := range []*catalog.RestoreMarkers{listedEarlier, f.readRestoreMarkers()} {
			if actual := f.findRestoreMarkers(markers, objects); !reflect.DeepEqual(actual, expected) {
				t.Errorf("markers = %v, expected %v", actual, expected)
			}
		}
	}

	markers := f.readRestoreMarkers()
	f.s3.ResetCounts()
	later := []store.Object{{Key: objects[0].Key, LastModified: f.s3.Clock.Now().Add(48 * time.Hour)}}
	if found := f.findRestoreMarkers(markers, later); len(found) > 0 || f.s3.Counts().Total().Requests > 0 {
		t.Errorf("an object that was written later has the markers %v after %+v, expected no marker and no request", found, f.s3.Counts().Total())
	}
	f.requireNoError(c.CompactRestoreMarkers(t.Context(), f.s3.Clock.Now().Add(catalog.RestoreMarkerRetention+2*time.Hour)))
	if files := f.archiveBucket.Keys(restoreMarkerPrefix); len(files) > 0 {
		t.Errorf("files after RestoreMarkerRetention = %q, expected none", files)
	}
}

func TestInterruptedCompactionKeepsEveryRestoreMarker(t *testing.T) {
	for _, allowedWriteCount := range []int64{0, 1, 9} {
		f := newFixture(t, "")
		c := f.openCatalog()
		objects := f.writeDailyRestoreMarkers(c, "", 32)
		expected := f.findRestoreMarkers(f.readRestoreMarkers(), objects)
		var writeCount atomic.Int64
		f.s3.SetFaults(func(request *s3server.Request) s3server.Fault {
			if (request.Op == s3server.PutObject || strings.HasPrefix(string(request.Op), "Delete")) && writeCount.Add(1) > allowedWriteCount {
				return s3server.Fault{Status: 403, Code: "AccessDenied"}
			}
			return s3server.Fault{}
		})
		if err := c.CompactRestoreMarkers(t.Context(), f.s3.Clock.Now()); err == nil {
			t.Fatalf("the compaction succeeded with %d writes", allowedWriteCount)
		}
		f.s3.SetFaults(nil)
		if actual := f.findRestoreMarkers(f.readRestoreMarkers(), objects); !reflect.DeepEqual(actual, expected) {
			t.Errorf("markers after %d writes = %v, expected %v", allowedWriteCount, actual, expected)
		}
		f.requireNoError(c.CompactRestoreMarkers(t.Context(), f.s3.Clock.Now()))
		if actual, err := f.readRestoreMarkers().Find(t.Context(), root, objects); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("markers after the next compaction = %v, %v, expected %v", actual, err, expected)
		}
	}
}
