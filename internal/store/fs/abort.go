package fs

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

// AbortAllUploads reads each directory once, not once for each key.
func (f *fsStore) AbortAllUploads(ctx context.Context, keys []string) error {
	var err error
	for _, key := range f.filterKeysWithTempFiles(ctx, keys) {
		err = errors.Join(err, f.AbortUploads(ctx, key))
	}
	return err
}

// filterKeysWithTempFiles returns the keys that have an unfinished write. A directory that cannot be read was not written to.
func (f *fsStore) filterKeysWithTempFiles(ctx context.Context, keys []string) []string {
	var found []string
	stemBytes := len(getTempFileStem(""))
	stems := map[string]map[string]bool{}
	for _, key := range keys {
		dirKey, name := path.Split(key)
		if stems[dirKey] == nil {
			dir, _, err := f.openParent(ctx, key, mustExist)
			if err != nil {
				continue
			}
			names, _ := readNames(dir.Root)
			backend.CloseQuietly(dir)
			stems[dirKey] = map[string]bool{}
			for _, name := range names {
				if len(name) > stemBytes && strings.HasPrefix(name, tempFilePrefix) {
					stems[dirKey][name[:stemBytes]] = true
				}
			}
		}
		if len(stems[dirKey]) > 0 && stems[dirKey][getTempFileStem(name)] {
			found = append(found, key)
		}
	}
	return found
}
