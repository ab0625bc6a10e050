package api_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func deleteRequest(path string) request { return request{method: http.MethodDelete, path: path} }

// newOnlineFixture has moved the keys into one bundle that needs no retrieval.
func newOnlineFixture(t *testing.T, adjust func(*fixture), keys ...string) *fixture {
	return newArchivedFixture(t, func(f *fixture) {
		f.policy.Bundle.StorageClass = policy.Standard
		adjust(f)
	}, keys...)
}

func TestDeleteErasureAndDownloadAreOffUnlessDeclared(t *testing.T) {
	f := newOnlineFixture(t, func(*fixture) {}, "app/a")
	f.assertResponse(http.StatusForbidden, deleteRequest("/v1/objects?address=s3://logs/app/a"), "allow_delete")
	f.assertResponse(http.StatusForbidden, newPostRequest("/v1/erasures", `{"objects":["s3://logs/app/a"]}`), "allow_erasure")
	f.assertResponse(http.StatusForbidden, newGetRequest("/v1/downloads/any?address=s3://logs/app/a"), "allow_download")
	f.assertResponse(http.StatusForbidden, newGetRequest("/v1/erasures/any"), "allow_erasure")
	f.assertResponse(http.StatusOK, newGetRequest("/v1/objects?address=s3://logs/app/a"), `"deleted":false`)
	if allowed := f.assertResponse(http.StatusMethodNotAllowed, newPostRequest("/v1/objects", "")).header.Get("Allow"); allowed != "GET, DELETE" {
		t.Errorf("Allow = %q, expected both methods", allowed)
	}
}

func TestDeleteMarkerHidesAKeyFromRestoresAndDestroysNothing(t *testing.T) {
	f := newOnlineFixture(t, func(f *fixture) { f.api.AllowDelete = true }, "app/a", "app/b+c")
	const path = "/v1/objects?address=s3://logs/app/b%2Bc"
	f.assertResponse(http.StatusForbidden, deleteRequest("/v1/objects?address=s3://logs/other"), formatField("address"))
	f.assertResponse(http.StatusNotFound, deleteRequest("/v1/objects?address=s3://logs/app/b+c"), "%2B")
	f.assertResponse(http.StatusBadRequest, deleteRequest(path+"&dry_run=true"), formatField("dry_run"))
	f.assertResponse(http.StatusOK, deleteRequest(path), `"new_marker":true`)
	f.assertResponse(http.StatusOK, deleteRequest(path), `"new_marker":false`)
	f.assertResponse(http.StatusOK, newGetRequest(path), `"deleted":true`, `"version_count":1`)
	f.assertResponse(http.StatusAccepted, newPostRequest("/v1/restores", `{"prefixes":["s3://logs/app/"]}`))
	f.waitForJobs()
	f.assertKeys("app/a")
	yesterday := time.Now().AddDate(0, 0, -1).Format(time.DateOnly)
	f.assertResponse(http.StatusAccepted, newPostRequest("/v1/restores", `{"objects":["s3://logs/app/b+c"],"as_of":"`+yesterday+`"}`))
	f.waitForJobs()
	f.assertKeys("app/a", "app/b+c")
}

func TestErasureIsConfinedHonoursHoldsAndHidesAtOnce(t *testing.T) {
	f := newOnlineFixture(t, func(f *fixture) {
		f.api.AllowErasure = true
		f.policy.Retention = &policy.Retention{LegalHolds: []string{"audit/"}}
	}, "app/audit/1", "app/user/a b", "app/user/c", "app/other")
	erase := func(body string) request { return newPostRequest("/v1/erasures", body) }
	f.assertResponse(http.StatusBadRequest, erase(`{}`), formatField("objects"))
	f.assertResponse(http.StatusBadRequest, erase(`{"objects":["s3://logs/app/user/"]}`), "give it in prefixes")
	f.assertResponse(http.StatusForbidden, erase(`{"objects":["s3://logs/app/other"],"prefixes":["s3://logs/"]}`), formatField("prefixes[0]"))
	f.assertResponse(http.StatusConflict, erase(`{"prefixes":["s3://logs/app/"]}`), "legal hold")
	f.assertResponse(http.StatusNotFound, erase(`{"objects":["s3://logs/app/user/a%20b"]}`), "without URL encoding")
	f.assertResponse(http.StatusOK, erase(`{"prefixes":["s3://logs/app/user/"],"dry_run":true}`), `"hidden":{"objects":2,`)
	if tombstones := f.sb.S3.Bucket("vault").Keys("a/tombstones/"); len(tombstones) > 0 {
		t.Fatalf("rejected requests and a dry run wrote %q", tombstones)
	}

	const body = `{"prefixes":["s3://logs/app/user/"],"objects":["s3://logs/app/typo"]}`
	location := f.assertResponse(http.StatusAccepted, erase(body), `"hidden":{"objects":2,`, `"unmatched":["s3://logs/app/typo"]`).header.Get("Location")
	f.assertResponse(http.StatusNotFound, newGetRequest("/v1/objects?address=s3://logs/app/user/c"))
	f.assertResponse(http.StatusOK, newGetRequest("/v1/objects?address=s3://logs/app/other"))
	if repeated := f.assertResponse(http.StatusAccepted, erase(body), `"repeated":true`).header.Get("Location"); repeated != location {
		t.Errorf("the same request is at %s and %s", location, repeated)
	}
	f.assertResponse(http.StatusOK, newGetRequest(location), `"phase":"repacking"`)
	f.assertResponse(http.StatusNotFound, newGetRequest("/v1/erasures/none"))
}

func TestErasureBySelectionShowsItsMatchesAndNeedsConfirming(t *testing.T) {
	f := newOnlineFixture(t, func(f *fixture) { f.api.AllowErasure = true }, "app/a.pdf", "app/b.pdf", "app/c.txt")
	erase := func(fields string) request {
		return newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"select":{"suffixes":[".pdf"]}`+fields+`}`)
	}
	type preview struct{ Matches struct{ Confirmation string } }
	getConfirmField := func(expectedParts ...string) string {
		t.Helper()
		return `,"confirm":"` + decodeBody[preview](f.assertResponse(http.StatusOK, erase(`,"dry_run":true`), expectedParts...)).Matches.Confirmation + `"`
	}
	f.assertResponse(http.StatusBadRequest, erase(""), formatField("confirm"), "dry_run")
	f.assertResponse(http.StatusBadRequest, erase(`,"dry_run":true,"objects":["s3://logs/app/c.txt"]`), formatField("objects"))
	f.assertResponse(http.StatusBadRequest, newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"select":{}}`), formatField("confirm"))
	f.assertResponse(http.StatusBadRequest, newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"confirm":"x"}`), formatField("confirm"))
	f.assertResponse(http.StatusBadRequest, newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"select":{"sufixes":[".pdf"]},"dry_run":true}`), "sufixes")
	f.assertResponse(http.StatusForbidden, newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/"],"select":{},"dry_run":true}`), formatField("prefixes[0]"))
	f.assertResponse(http.StatusNotFound, newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"select":{"suffixes":[".doc"]},"dry_run":true}`), "matches nothing")
	staleConfirm := getConfirmField(`"key_count":2`, `"addresses":["s3://logs/app/a.pdf","s3://logs/app/b.pdf"]`, `"hidden":{"objects":2,`)

	f.putOld("app/d.pdf")
	if output, err := f.newCommand(nil, "archive", "s3://logs/app/", "s3://vault/a/", "--storage-class", "STANDARD").CombinedOutput(); err != nil {
		t.Fatalf("archive: %v\n%s", err, output)
	}
	f.assertResponse(http.StatusConflict, erase(staleConfirm), formatField("confirm"))
	confirm := getConfirmField(`"key_count":3`)
	if tombstones := f.sb.S3.Bucket("vault").Keys("a/tombstones/"); len(tombstones) > 0 {
		t.Fatalf("unconfirmed requests wrote %q", tombstones)
	}
	location := f.assertResponse(http.StatusAccepted, erase(confirm), `"hidden":{"objects":3,`).header.Get("Location")
	f.assertResponse(http.StatusOK, newGetRequest(location), `"phase":"repacking"`)
	f.assertResponse(http.StatusNotFound, newGetRequest("/v1/objects?address=s3://logs/app/a.pdf"))
	f.assertResponse(http.StatusOK, newGetRequest("/v1/objects?address=s3://logs/app/c.txt"))

	// c.txt gets a second version, which alone matches.
	f.sb.S3.Bucket("logs").Put(s3server.Object{Key: "app/c.txt", Metadata: map[string]string{"customer": "17"}, LastModified: time.Now().Add(-time.Hour)})
	if output, err := f.newCommand(nil, "archive", "s3://logs/app/", "s3://vault/a/", "--storage-class", "STANDARD").CombinedOutput(); err != nil {
		t.Fatalf("archive: %v\n%s", err, output)
	}
	erase = func(fields string) request {
		return newPostRequest("/v1/erasures", `{"prefixes":["s3://logs/app/"],"select":{"metadata":{"customer":"17"}}`+fields+`}`)
	}
	confirm = getConfirmField(`"first_unselected":"s3://logs/app/c.txt"`)
	f.assertResponse(http.StatusConflict, erase(confirm), formatField("all_versions"))
	f.assertResponse(http.StatusAccepted, erase(confirm+`,"all_versions":true`), `"hidden":{"objects":2,`)
}
