package gcs

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/googleapi"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

const (
	maxBatchCalls = 100
	// maxBatchResponseBytes is far more than maxBatchCalls errors with the longest keys.
	maxBatchResponseBytes = 8 << 20
)

// deleteRequest is one delete, and its result.
type deleteRequest struct {
	key string
	// generation, if not zero, is deleted permanently. Zero selects the live object, which versioning keeps as noncurrent.
	generation int64
	// condition has the preconditions. A zero field is none.
	condition revision
	// err is the SDK's form of the error.
	err error
}

func (b *bucket) newDeleteCall(key string) *call {
	return b.newCall(backend.KindDelete, "delete", "storage.objects.delete", key)
}

// getError returns the classified error of the request.
func (r *deleteRequest) getError(b *bucket) error { return b.newDeleteCall(r.key).wrapError(r.err) }

// sendDeletes sets the err of each of at most maxBatchCalls requests, and retries those that fail transiently.
// isPaced subjects them to the bucket's limit on deleted keys per second.
func (b *bucket) sendDeletes(ctx context.Context, requests []*deleteRequest, isPaced bool) {
	c := b.newDeleteCall(requests[0].key)
	pending := slices.Clone(requests)
	// hasOwnResults is set if the last attempt gave each of pending its own err.
	var hasOwnResults bool
	_, err := c.sendWithRetries(ctx, func(ctx context.Context) (struct{}, error) {
		hasOwnResults = false
		if isPaced {
			if err := b.batchLimiter.WaitForKeys(ctx, len(pending)); err != nil {
				return struct{}{}, err
			}
		}
		sentCount := len(pending)
		err := b.sendBatch(ctx, pending)
		if err == nil {
			pending = slices.DeleteFunc(pending, func(r *deleteRequest) bool { return r.err == nil || !isRetryable(r.err) })
			hasOwnResults = true
			err = selectRetryCause(pending)
			if len(pending) < sentCount {
				c.failureCount = 0
			}
		}
		if isPaced && isThrottlingStatus(getErrorStatus(err)) {
			b.batchLimiter.RecordThrottle()
		} else if isPaced && err == nil {
			b.batchLimiter.RecordSuccess(sentCount)
		}
		return struct{}{}, err
	})
	if hasOwnResults && ctx.Err() == nil {
		return
	}
	if getErrorStatus(err) == http.StatusNotFound {
		// It is the status of the batch, and must not be taken for that of an object.
		err = fmt.Errorf("%w: the endpoint has no batch requests", errBadResponse)
	}
	for _, request := range pending {
		request.err = err
	}
}

// selectRetryCause returns the error that sets the number of attempts for failed, or nil if that is empty. It prefers
// throttling, which has the most attempts and must slow the batch limiter.
func selectRetryCause(failed []*deleteRequest) (cause error) {
	for _, request := range failed {
		if cause = request.err; isThrottlingStatus(getErrorStatus(cause)) {
			break
		}
	}
	return cause
}

// sendBatch sends requests as one HTTP batch. If it returns nil, each request's err has that request's result.
func (b *bucket) sendBatch(ctx context.Context, requests []*deleteRequest) error {
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for i, request := range requests {
		request.err = fmt.Errorf("%w: a batch has no result for the object", errBadResponse)
		part, err := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/http"}, "Content-ID": {"<" + strconv.Itoa(i) + ">"}})
		if err != nil {
			return err
		}
		fmt.Fprintf(part, "DELETE %s HTTP/1.1\r\n\r\n", b.formatDeleteTarget(request))
	}
	if err := parts.Close(); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, googleapi.ResolveRelative(b.api.BasePath, "/batch/storage/v1"), &body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "multipart/mixed; boundary="+parts.Boundary())
	request.Header.Set("User-Agent", b.api.UserAgent)
	response, err := b.http.Do(request) //nolint:bodyclose // CloseQuietly closes it.
	if err != nil {
		return err
	}
	defer backend.CloseQuietly(response.Body)
	if err := googleapi.CheckResponse(response); err != nil {
		return err
	}
	return parseBatchResponse(response, requests)
}

// formatDeleteTarget returns the URL path and query of request, with its generation and preconditions.
func (b *bucket) formatDeleteTarget(request *deleteRequest) string {
	query := url.Values{}
	setNumber := func(name string, value int64) {
		if value != 0 {
			query.Set(name, strconv.FormatInt(value, 10))
		}
	}
	setNumber("generation", request.generation)
	setNumber("ifGenerationMatch", request.condition.generation)
	setNumber("ifMetagenerationMatch", request.condition.metageneration)
	if b.billingProject != "" {
		query.Set("userProject", b.billingProject)
	}
	// url.PathEscape leaves "+", "&" and "=", which Google's documentation requires to be encoded.
	escapedKey := strings.ReplaceAll(url.QueryEscape(request.key), "+", "%20")
	return "/storage/v1/b/" + b.name + "/o/" + escapedKey + "?" + query.Encode()
}

// parseBatchResponse sets the err of each request from the part with its Content-ID. A request without a part keeps its err.
func parseBatchResponse(response *http.Response, requests []*deleteRequest) error {
	_, parameters, err := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if err != nil {
		return fmt.Errorf("%w: %w", errBadResponse, err)
	}
	parts := multipart.NewReader(io.LimitReader(response.Body, maxBatchResponseBytes), parameters["boundary"])
	reader := bufio.NewReader(nil)
	for range requests {
		part, err := parts.NextPart()
		if err != nil {
			return nil // The requests without a result keep their error, and are retried.
		}
		index, err := strconv.Atoi(strings.TrimPrefix(strings.Trim(part.Header.Get("Content-ID"), "<>"), "response-"))
		if err != nil || index < 0 || index >= len(requests) {
			continue
		}
		reader.Reset(part)
		if result, err := http.ReadResponse(reader, nil); err == nil { //nolint:bodyclose // CloseQuietly closes it.
			requests[index].err = googleapi.CheckResponse(result)
			backend.CloseQuietly(result.Body)
		}
	}
	_, _ = io.CopyN(io.Discard, response.Body, maxBatchResponseBytes) // The connection is reused only after the whole body.
	return nil
}
