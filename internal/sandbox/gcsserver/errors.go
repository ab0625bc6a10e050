package gcsserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/api/googleapi"
)

func newAPIError(status int, reason, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	return &googleapi.Error{Code: status, Message: message, Errors: []googleapi.ErrorItem{{Reason: reason, Message: message}}}
}

func newInvalidError(format string, args ...any) error {
	return newAPIError(http.StatusBadRequest, "invalid", format, args...)
}

var (
	errNoBucket        = newAPIError(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
	errNoObject        = newAPIError(http.StatusNotFound, "notFound", "No such object.")
	errConditionNotMet = newAPIError(http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
	errCustomerKey     = newAPIError(http.StatusBadRequest, "resourceIsEncryptedWithCustomerEncryptionKey", "The target object is encrypted by a customer-supplied encryption key.")
	errNotImplemented  = newAPIError(http.StatusNotImplemented, "notImplemented", "The test server does not have this request.")
)

// writeError sends err in the format of the JSON API.
func writeError(w http.ResponseWriter, err error) {
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		apiErr = &googleapi.Error{Code: http.StatusInternalServerError, Message: err.Error()}
	}
	type errorBody struct {
		Code    int                   `json:"code"`
		Message string                `json:"message"`
		Errors  []googleapi.ErrorItem `json:"errors"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(apiErr.Code)
	_ = json.NewEncoder(w).Encode(map[string]errorBody{"error": {apiErr.Code, apiErr.Message, apiErr.Errors}}) // The client may be gone.
}

func writeJSON[T any](w http.ResponseWriter, document T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(document)
}
