package gcsserver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/textproto"
	"regexp"
	"strconv"
	"sync/atomic"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	storage "google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/daemon"
)

const (
	// shardCount spreads the content over buckets, since the emulator searches a bucket linearly for each request.
	shardCount         = 256
	maxIdleConnections = 2048
	maxStartAttempts   = 3
)

var readyPattern = regexp.MustCompile(`server started at (http://[0-9.:]+)`)

// StartEmulator starts fake-gcs-server on loopback, without a front.
func StartEmulator() (process *daemon.Daemon, err error) {
	for range maxStartAttempts {
		if process, err = startOnFreePort(); err == nil {
			break
		}
	}
	return process, err
}

// startOnFreePort fails if another process takes the port first. The emulator does not report one that the system picked.
func startOnFreePort() (*daemon.Daemon, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if err := listener.Close(); err != nil {
		return nil, err
	}
	return daemon.Start([]string{"GOGC=400"}, readyPattern, "fake-gcs-server", "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory")
}

// contentID names the content of one generation in the emulator.
type contentID int64

func (id contentID) getBucket() string { return "shard-" + strconv.Itoa(int(id%shardCount)) }

func (id contentID) getName() string { return strconv.FormatInt(int64(id), 10) }

func (id contentID) getPath() string { return "/storage/v1/b/" + id.getBucket() + "/o/" + id.getName() }

// contentStore keeps content in the emulator, which verifies checksums, serves ranges and decompresses gzip.
type contentStore struct {
	process *daemon.Daemon
	http    *http.Client
	api     *storage.Service
	lastID  atomic.Int64
}

// startContentStore starts an emulator, and creates its shardCount buckets.
func startContentStore() (*contentStore, error) {
	process, err := StartEmulator()
	if err != nil {
		return nil, err
	}
	c := &contentStore{process: process, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxIdleConnections, DisableCompression: true}}}
	c.api, err = storage.NewService(context.Background(), option.WithEndpoint(process.URL+"/storage/v1/"), option.WithHTTPClient(c.http))
	for shard := contentID(0); shard < shardCount && err == nil; shard++ {
		_, err = c.api.Buckets.Insert("test", &storage.Bucket{Name: shard.getBucket()}).Do()
	}
	if err != nil {
		process.Stop()
	}
	return c, err
}

// putContent stores body if it has the checksums that declared names. The result has its size and checksums.
func (c *contentStore) putContent(declared *storage.Object, body []byte) (contentID, *storage.Object, error) {
	id := contentID(c.lastID.Add(1))
	resource := &storage.Object{Name: id.getName(), Crc32c: declared.Crc32c, Md5Hash: declared.Md5Hash, ContentEncoding: declared.ContentEncoding}
	stored, err := c.api.Objects.Insert(id.getBucket(), resource).Media(bytes.NewReader(body), googleapi.ContentType(""), googleapi.ChunkSize(0)).Do()
	return id, stored, err
}

// copyContent copies source to a new ID in the emulator. The returned object has its size and checksums.
func (c *contentStore) copyContent(source contentID) (contentID, *storage.Object, error) {
	id := contentID(c.lastID.Add(1))
	stored, err := c.api.Objects.Copy(source.getBucket(), source.getName(), id.getBucket(), id.getName(), &storage.Object{}).Do()
	return id, stored, err
}

// downloadContent requests the content id from the emulator, with the Range and Accept-Encoding of header.
func (c *contentStore) downloadContent(id contentID, header http.Header) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodGet, c.process.URL+id.getPath()+"?alt=media", nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Range": header["Range"], "Accept-Encoding": header["Accept-Encoding"]}
	return c.http.Do(request)
}

// deleteContent deletes ids from the emulator in one request, as the client did: a batch if there are several.
func (c *contentStore) deleteContent(ids ...contentID) error {
	switch len(ids) {
	case 0:
		return nil
	case 1:
		return c.api.Objects.Delete(ids[0].getBucket(), ids[0].getName()).Do()
	}
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for _, id := range ids {
		part, _ := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/http"}, "Content-ID": {"<" + id.getName() + ">"}})
		fmt.Fprintf(part, "DELETE %s HTTP/1.1\r\n\r\n", id.getPath())
	}
	_ = parts.Close() // Writing to a buffer does not fail.
	response, err := c.http.Post(c.process.URL+"/batch/storage/v1", "multipart/mixed; boundary="+parts.Boundary(), &body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
