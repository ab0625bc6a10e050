package azure_test

import (
	"encoding/json"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// startGateway serves the container and archive until the test ends, and returns a client of the gateway.
func (f *fixture) startGateway(archive string) *s3.Client {
	const accessKeyID, secretKey = "testing", "testing123testing123"
	command := f.newCommand([]string{"ARCHIVER_GATEWAY_ACCESS_KEY_ID=" + accessKeyID, "ARCHIVER_GATEWAY_SECRET_ACCESS_KEY=" + secretKey},
		[]string{"gateway", archive, "--source", "az://data/", "--listen", "127.0.0.1:0", "--json"})
	stdout, err := command.StdoutPipe()
	storetest.Must(f.t, err)
	storetest.Must(f.t, command.Start())
	f.t.Cleanup(func() { _ = command.Wait() }) // The end of the test's context kills the process.
	var endpoint struct{ URL string }
	storetest.Must(f.t, json.NewDecoder(stdout).Decode(&endpoint))
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint.URL, UsePathStyle: true, Region: sandbox.Region,
		Credentials: credentials.NewStaticCredentialsProvider(accessKeyID, secretKey, ""),
	})
}

func TestGatewayServesETagsThatClientsDoNotParseAsMD5(t *testing.T) {
	t.Parallel()
	f, archive := newFixture(t), t.TempDir()
	expectedETags := map[string]string{}
	for _, key := range []string{"live", "logs/archived"} {
		expectedETags[key] = `"` + storetest.Put(t, f.Store, key, "body").ETag + `-1"`
	}
	f.runCommand(nil, 0, newArchiveArguments(archive))
	client := f.startGateway(archive)
	listing, err := client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new(containerName)})
	storetest.Must(t, err)
	listedETags, servedETags := map[string]string{}, map[string]string{}
	for _, listed := range listing.Contents {
		response, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: new(containerName), Key: listed.Key, IfMatch: listed.ETag})
		storetest.Must(t, err)
		listedETags[*listed.Key], servedETags[*listed.Key] = *listed.ETag, *response.ETag
	}
	storetest.AssertEqual(t, "ETags of the listing", listedETags, expectedETags)
	storetest.AssertEqual(t, "ETags of HeadObject", servedETags, expectedETags)
}
