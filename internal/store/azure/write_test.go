package azure_test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// blockListBytes needs two blocks.
const blockListBytes = 8<<20 + 1

func TestConditionalWriteSucceedsAfterALostReply(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, isArchiveObject := range []bool{true, false} {
		key := fmt.Sprint("k", isArchiveObject)
		options := store.PutOptions{IsArchiveObject: isArchiveObject, IfAbsent: true, Attributes: store.Attributes{Metadata: map[string]string{"mixedCase": "1"}}}
		for _, body := range []string{"created", "replaced"} {
			f.interceptOnce(cloud.OperationPut, dropReply)
			result := f.putWithOptions(key, body, options)
			storetest.AssertEqual(t, "ETag", result.ETag, f.headKey(key).ETag)
			options.IfAbsent, options.IfMatch = false, result.ETag
		}
	}
}

func TestRetriedWriteDoesNotClaimAnotherWritersBlob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	options := store.PutOptions{IsArchiveObject: true, IfAbsent: true}
	f.putWithOptions("lease", "same bytes", options)
	f.interceptOnce(cloud.OperationPut, dropReply)
	_, err := f.Put(t.Context(), "lease", []byte("same bytes"), options)
	storetest.AssertError(t, err, store.ErrPreconditionFailed)
}

// corruptBody changes the first byte of a request's body.
func corruptBody(raw *http.Request) cloud.Action {
	body, _ := io.ReadAll(raw.Body) // After an error the request fails anyway.
	body[0]++
	raw.Body = io.NopCloser(bytes.NewReader(body))
	return cloud.Action{}
}

func TestStoreDetectsBytesCorruptedInTransit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for size, expectedPutCount := range map[int]int{10: 2, blockListBytes: 4} {
		body := storetest.RandomBytes(size)
		f.interceptOnce(cloud.OperationPut, corruptBody)
		_, err := storetest.Upload(t, f.Store, "k", body, store.PutOptions{})
		storetest.Must(t, err)
		storetest.AssertEqual(t, "put requests", f.server.Proxy().TakeCounts()[cloud.OperationPut], expectedPutCount)
		storetest.AssertBody(t, f.Store, "k", body)
		sum := md5.Sum(body)
		storetest.AssertEqual(t, "Content-MD5", f.headKey("k").DeclaredMD5, string(sum[:]))
	}
}

func TestTwoUploadsToOneKeyDoNotMixBlocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var uploads []store.Upload
	var bodies [][]byte
	for i := range 2 {
		upload, err := f.Create(t.Context(), "k", store.PutOptions{})
		storetest.Must(t, err)
		bodies = append(bodies, bytes.Repeat([]byte{byte(i + 1)}, blockListBytes))
		staged := make(chan struct{})
		f.interceptOnce(cloud.OperationPut, func(*http.Request) cloud.Action { return cloud.Action{BeforeReply: func() { close(staged) }} })
		_, err = upload.Write(bodies[i])
		storetest.Must(t, err)
		<-staged
		uploads = append(uploads, upload)
	}
	_, err := uploads[0].Commit()
	storetest.Must(t, err)
	_, err = uploads[1].Commit()
	storetest.AssertError(t, err, nil, "discarded the upload's blocks")
	storetest.AssertBody(t, f.Store, "k", bodies[0])
}

func TestKeysThatAzureWouldChangeAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.Proxy().TakeCounts()
	for _, key := range []string{`a\b`, "a.", "a./b", "..", "a\nb", strings.Repeat("a/", 254) + "a"} {
		_, err := f.Put(t.Context(), key, nil, store.PutOptions{})
		storetest.AssertError(t, err, store.ErrInvalidKey)
		_, _, err = f.Get(t.Context(), store.Ref{Key: key})
		storetest.AssertError(t, err, store.ErrInvalidKey)
	}
	storetest.AssertEqual(t, "requests", f.server.Proxy().TakeCounts(), nil)

	storetest.Must(t, f.server.PutObject(t.Context(), containerName, cloud.Object{Key: "dot."}))
	page, err := f.List(t.Context(), store.ListQuery{})
	storetest.Must(t, err)
	storetest.AssertEqual(t, "page", page, store.Page{Unsupported: []store.UnsupportedEntry{
		{Key: "dot.", Reason: "a path segment of the key ends in a dot, which Azure may remove"},
	}})
}

func TestPutReportsAttributesThatAzureCannotHold(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	result := f.putWithOptions("k", "", store.PutOptions{Attributes: store.Attributes{
		Headers:  store.Headers{Expires: "0"},
		Metadata: map[string]string{"1st": "a", "a-b": "dropped", "a_b": "b", "big": strings.Repeat("x", 8<<10), "padded": " c"},
		Tags:     map[string]string{"email": "a@b", "plain": "d"},
	}})
	storetest.AssertEqual(t, "NotSet", result.NotSet, `Expires, metadata "big", metadata name "1st" (stored as "_1st"), metadata "a-b", `+
		`the spaces around the value of metadata "padded", tag "email"`)
	info := f.headKey("k")
	storetest.AssertEqual(t, "metadata", info.Attributes.Metadata, map[string]string{"_1st": "a", "a_b": "b", "padded": "c"})
	storetest.AssertEqual(t, "tag count", info.TagCount, 1)
}
