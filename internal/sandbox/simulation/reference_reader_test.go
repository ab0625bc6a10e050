package simulation

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// tombstoneLine has the documented fields of every kind of tombstone file.
type tombstoneLine struct {
	Bundle    string    `json:"bundle"`
	Key       string    `json:"key"`
	VersionID string    `json:"version_id"`
	Reason    string    `json:"reason"`
	Address   string    `json:"address"`
	IsPrefix  bool      `json:"is_prefix"`
	UpTo      time.Time `json:"up_to"`
}

func (m *model) readTombstoneLines(prefix string) (lines []tombstoneLine) {
	for _, o := range m.archiveBucket.Objects(prefix) {
		for text := range bytes.Lines(o.Body) {
			var line tombstoneLine
			if err := json.Unmarshal(text, &line); err != nil {
				m.addViolation(lost, "%s is not valid JSON Lines: %v", o.Key, err)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// storedCopy identifies a visible row of a bundle.
type storedCopy struct {
	bundleID string
	copyIdentity
	hasMarker bool
}

// copyIdentity is equal for the copies that readers show as one version.
type copyIdentity struct {
	key, versionID, sha256 string
	lastModified           int64
}

// listStoredCopies applies the documented tombstone rules to the stored manifests, with no product code and no index.
func (m *model) listStoredCopies() (copies []storedCopy) {
	bundleTombstones := m.readTombstoneLines(bundleTombstonesPrefix)
	rowTombstones := m.readTombstoneLines(rowTombstonesPrefix)
	markers := m.readTombstoneLines(tombstonesPrefix + "markers/")
	erasures := m.readTombstoneLines(erasuresPrefix)
	for _, b := range m.bundles {
		_, hasManifest := m.archiveBucket.Get(b.manifestKey)
		if !hasManifest || slices.ContainsFunc(bundleTombstones, func(line tombstoneLine) bool { return line.Bundle == b.id }) {
			continue
		}
		for _, row := range b.rows {
			namesRow := func(line tombstoneLine) bool {
				return line.Bundle == b.id && line.Key == row.Key && line.VersionID == row.VersionID
			}
			erasesRow := func(line tombstoneLine) bool {
				at := string(sourceRoot) + row.Key
				isTarget := at == line.Address || line.IsPrefix && strings.HasPrefix(at, line.Address)
				return isTarget && min(row.LastModified, row.ObservedAt) <= line.UpTo.UnixMilli()
			}
			if !slices.ContainsFunc(rowTombstones, namesRow) && !slices.ContainsFunc(erasures, erasesRow) {
				identity := copyIdentity{row.Key, cmp.Or(row.VersionID, nullVersion), row.SHA256, row.LastModified}
				copies = append(copies, storedCopy{b.id, identity, slices.ContainsFunc(markers, namesRow)})
			}
		}
	}
	return copies
}

// assertMatchesStoredCopies checks that visible has exactly the versions of listStoredCopies, each with its delete marker.
func (s *simulation) assertMatchesStoredCopies(visible visibleCopies) {
	expected := s.listStoredCopies()
	isShown := map[copyIdentity]bool{}
	for key, copies := range visible {
		for _, c := range copies {
			identity := copyIdentity{key, cmp.Or(c.Version, nullVersion), hex.EncodeToString(c.SHA256[:]), c.LastModified.UnixMilli()}
			isShown[identity] = true
			// While a repack's input and output are both live, a marker on either applies.
			isStored := slices.Contains(expected, storedCopy{c.Bundle.ID, identity, c.Marker != nil}) ||
				c.Marker != nil && slices.Contains(expected, storedCopy{c.Bundle.ID, identity, false}) &&
					slices.ContainsFunc(expected, func(other storedCopy) bool { return other.copyIdentity == identity && other.hasMarker })
			if !isStored {
				s.addViolation(wrongAnswer, "readers find %s with the marker %v, and the files give %+v", formatCopies(catalog.Versions{c}), c.Marker, expected)
			}
		}
	}
	// Without a valid key index, readers rely on the table, which then may lack a row until `reindex`.
	if s.archive.Table != "" && slices.ContainsFunc(s.actors, func(a *actor) bool { return s.processes[a.name].recordRemoved }) {
		return
	}
	for _, stored := range expected {
		if !isShown[stored.copyIdentity] {
			s.addViolation(wrongAnswer, "the files have %+v, and readers find only %s", stored, formatCopies(visible[stored.key]))
		}
	}
}
