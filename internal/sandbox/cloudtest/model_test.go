package cloudtest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// model is the application that owns the source bucket, and the oracle. It never deletes, so an object that is gone was
// deleted by the runner in the state that the model wrote last. It is not safe for concurrent use.
type model struct {
	t      *testing.T
	owner  cloud.Owner
	bucket string
	// latest has the last state of each key, written has every state, and deleted those that the runner deleted.
	latest           map[string]cloud.Object
	written, deleted []cloud.Object
}

// changeKind is a way in which the owner changes an object.
type changeKind string

const (
	newContent  changeKind = "overwrites"
	sameContent changeKind = "overwrites with the same bytes"
	newMetadata changeKind = "metadata updates"
)

var changeKinds = []changeKind{newContent, sameContent, newMetadata}

// changeObject gives key a state that no object has had. It reports whether the key existed and was changed.
func (m *model) changeObject(key string, kind changeKind) bool {
	exists := m.checkExists(key)
	revision := strconv.Itoa(len(m.written))
	object, hasHistory := m.latest[key]
	object.Key, object.ContentType, object.Metadata = key, "text/plain", map[string]string{"revision": revision}
	var err error
	if kind == newMetadata && exists {
		if err = m.owner.SetMetadata(m.t.Context(), m.bucket, key, object.Metadata); errors.Is(err, store.ErrNotFound) {
			return false
		}
	} else {
		if kind == newContent || !hasHistory {
			object.Body = fmt.Appendf(nil, "%s, revision %s", key, revision)
		}
		err = m.owner.PutObject(m.t.Context(), m.bucket, object)
	}
	if err != nil {
		m.t.Errorf("change %s: %v", key, err)
	}
	m.latest[key] = object
	m.written = append(m.written, object)
	return exists
}

// checkExists reads key, and records its latest state as deleted if it is gone.
func (m *model) checkExists(key string) bool {
	_, err := m.owner.GetObject(m.t.Context(), m.bucket, key)
	if latest, hasHistory := m.latest[key]; hasHistory && errors.Is(err, store.ErrNotFound) {
		m.deleted = append(m.deleted, latest)
	} else if hasHistory && err != nil {
		m.t.Errorf("read %s: %v", key, err)
	}
	return err == nil
}

// findViolations compares a restore of the newest copies, and one of all copies, with what the owner wrote.
func (m *model) findViolations(newestCopies, allCopies []cloud.Object) []string {
	var violations []string
	var expected []cloud.Object
	for key, latest := range m.latest {
		if m.checkExists(key) {
			violations = append(violations, "not deleted: "+formatObject(latest))
		}
		expected = append(expected, latest)
	}
	for _, difference := range findDifferences(newestCopies, expected) {
		violations = append(violations, "wrong newest copy: "+difference)
	}
	containsState := func(objects []cloud.Object, object cloud.Object) bool {
		return slices.ContainsFunc(objects, func(other cloud.Object) bool { return hasSameState(object, other) })
	}
	for _, object := range m.deleted {
		if !containsState(allCopies, object) {
			violations = append(violations, "lost: "+formatObject(object))
		}
	}
	for _, object := range allCopies {
		if !containsState(m.written, object) {
			violations = append(violations, "never written: "+formatObject(object))
		}
	}
	return violations
}
