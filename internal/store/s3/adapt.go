package s3

import (
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

// maxMetadataBytes is S3's limit on the names and values of an object's metadata.
const maxMetadataBytes = 2 << 10

var _ store.AttributeAdapter = (*bucket)(nil)

func (*bucket) AdaptAttributes(attributes store.Attributes) (store.Attributes, []string) {
	var notSet backend.NotSet
	notSet.DropField("custom time", &attributes.Headers.CustomTime)
	attributes.Metadata = notSet.AdaptMetadata(attributes.Metadata, adaptMetadataName, maxMetadataBytes)
	return attributes, notSet
}

// adaptMetadataName returns name in lower case, as S3 stores it, or "" if a header cannot have it.
func adaptMetadataName(name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		return ""
	}
	return strings.ToLower(name)
}
