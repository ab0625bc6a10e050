package s3server

import "net/http"

const (
	codeSlowDown        = "SlowDown"
	codeInvalidRequest  = "InvalidRequest"
	codeInvalidArgument = "InvalidArgument"
	codeInvalidState    = "InvalidObjectState"
)

// apiError is an S3 error response.
type apiError struct {
	status        int
	code, message string
}

func newBadRequestError(code, message string) *apiError {
	return &apiError{http.StatusBadRequest, code, message}
}

func newNotFoundError(code string) *apiError {
	return &apiError{http.StatusNotFound, code, "What the request names does not exist."}
}

func newAccessDeniedError(message string) *apiError {
	return &apiError{http.StatusForbidden, "AccessDenied", message}
}

func newMethodNotAllowedError(message string) *apiError {
	return &apiError{http.StatusMethodNotAllowed, "MethodNotAllowed", message}
}

func newNotImplementedError(what string) *apiError {
	return &apiError{http.StatusNotImplemented, "NotImplemented", what + " is not implemented."}
}

func newPreconditionFailedError() *apiError {
	return &apiError{http.StatusPreconditionFailed, "PreconditionFailed", "A condition of the request does not hold."}
}

func newMalformedXMLError() *apiError {
	return newBadRequestError("MalformedXML", "The document is not well formed or does not fit the schema.")
}

// writeError replaces the reply's status and body with err. The reply to a HEAD, and a 304, have no body.
func (c *call) writeError(err *apiError) {
	c.status, c.body = err.status, nil
	delete(c.header, "Content-Length")
	if c.http.Method == http.MethodHead || err.status == http.StatusNotModified {
		return
	}
	d := &document{root: "Error", bytes: []byte(xmlDeclaration + "<Error>")}
	d.writeText("Code", err.code)
	d.writeText("Message", err.message)
	c.sendDocument(d)
}
