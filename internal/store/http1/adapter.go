package http1

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// SendHTTP is Do for a net/http request without a body. In the response, a header with CasePreservingPrefix is stored
// under its Field.Name, and every other under its canonical name.
func (c *Client) SendHTTP(request *http.Request, stallTimeout time.Duration, needsNewConnection bool) (*http.Response, error) {
	fields := append(make([]Field, 0, len(request.Header)+1), Field{"Host", cmp.Or(request.Host, request.URL.Host)})
	for name, values := range request.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("the value of the header %s has a character that HTTP forbids", name)
			}
			fields = append(fields, Field{name, value})
		}
	}
	response, err := c.Do(request.Context(), &Request{
		Method: request.Method, Target: request.URL.RequestURI(), Fields: fields,
		StallTimeout: stallTimeout, NeedsNewConnection: needsNewConnection,
	})
	if err != nil {
		return nil, err
	}
	header := make(http.Header, len(response.Fields))
	for _, field := range response.Fields {
		name := field.Name
		if !strings.HasPrefix(name, CasePreservingPrefix) {
			name = http.CanonicalHeaderKey(name)
		}
		header[name] = append(header[name], field.Value)
	}
	return &http.Response{StatusCode: response.Status, Header: header, Body: response.Body, ContentLength: -1, Request: request}, nil
}
