package runner

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// interceptRequests sends every AWS request to intercept, and then to the fixture's S3 unless intercept returns true.
func (f *commandFixture) interceptRequests(intercept func(http.ResponseWriter, *http.Request) (isHandled bool)) {
	target, err := url.Parse(os.Getenv("AWS_ENDPOINT_URL"))
	if err != nil {
		f.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	f.Cleanup(server.Close)
	f.Setenv("AWS_ENDPOINT_URL", server.URL)
	// The SDK creates the STS client of a role's profile before it reads AWS_ENDPOINT_URL.
	f.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	f.Setenv("AWS_CA_BUNDLE", "") // The SDK cannot add one to a custom client.
	f.httpClient = singleHostClient{server}
}

// singleHostClient fails a request for any host but its server's, before a lookup or a connection.
type singleHostClient struct{ server *httptest.Server }

func (c singleHostClient) Do(r *http.Request) (*http.Response, error) {
	if r.URL.Host != c.server.Listener.Addr().String() {
		return nil, fmt.Errorf("the test does not allow a request to %s", r.URL.Host)
	}
	return c.server.Client().Do(r)
}

func TestProfileWithMFASerialPromptsOnce(t *testing.T) {
	f := newCommandFixture(t)
	f.s3.CreateBucket("cold")
	f.putOldObject("src", "a", []byte("a"))
	f.writeFile("config", `[profile base]
aws_access_key_id = testing
aws_secret_access_key = testing
[profile admin]
source_profile = base
role_arn = arn:aws:iam::111122223333:role/admin
mfa_serial = arn:aws:iam::111122223333:mfa/operator
`)
	f.Setenv("AWS_CONFIG_FILE", "config")
	credentials := fmt.Sprintf("<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>session</SessionToken><Expiration>%s</Expiration>",
		os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	f.interceptRequests(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost || r.URL.Path != "/" {
			return false
		}
		if r.FormValue("TokenCode") != "123456" || r.FormValue("DurationSeconds") != "3600" {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>invalid MFA code</Message></Error></ErrorResponse>")
			return true
		}
		fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials>%s</Credentials></AssumeRoleResult></AssumeRoleResponse>", credentials)
		return true
	})
	_, stderr := f.runCommand(exitFailed, "archive s3://src/ s3://cold/ --profile admin")
	f.assertMatches(stderr, `6-digit MFA code for .*mfa/operator on standard input`)

	f.stdin = "654321\n"
	_, stderr = f.runCommand(exitFailed, "archive s3://src/ s3://cold/ --profile admin")
	f.assertMatches(stderr, `^The role was not assumed: .*invalid MFA code`)

	f.stdin = "123 456\r\n"
	stdout, stderr := f.runCommand(exitDone, "archive s3://src/ s3://cold/ --profile admin")
	f.assertMatches(stdout, `^archived +1 object`)
	if expected := "Enter the MFA code for arn:aws:iam::111122223333:mfa/operator:\n"; stderr != expected {
		t.Errorf("stderr = %q, expected %q", stderr, expected)
	}
}

func TestTokenThatExpiresDuringAHeadNamesTheCredentials(t *testing.T) {
	f := newCommandFixture(t)
	f.s3.CreateBucket("cold")
	f.putOldObject("src", "a", []byte("a"))
	f.runCommand(exitDone, "archive s3://src/ s3://cold/")
	var expiryPath atomic.Pointer[string]
	var isExpired atomic.Bool
	f.interceptRequests(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodHead && strings.HasPrefix(r.URL.Path, *expiryPath.Load()) {
			isExpired.Store(true)
		}
		if !isExpired.Load() {
			return false
		}
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, "<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message></Error>")
		return true
	})
	for _, path := range []string{"/cold", "/cold/bundles/"} {
		for _, line := range []string{"locate s3://cold/ s3://src/a", "verify s3://cold/ --deep"} {
			expiryPath.Store(&path)
			isExpired.Store(false)
			_, stderr := f.runCommand(exitFailed, line)
			f.assertMatches(stderr, `credentials.*ExpiredToken`)
		}
	}
}
