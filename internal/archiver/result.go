package archiver

import (
	"errors"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Status is the final state of an object in a run.
type Status string

// Every listed object gets one of these statuses.
const (
	Archived Status = "archived"
	Skipped  Status = "skipped"
	Failed   Status = "failed"
)

// ObjectResult is the result of a run for one object.
type ObjectResult struct {
	Key     string `json:"key"`
	Version string `json:"version_id,omitempty"`
	Size    int64  `json:"size"`
	Status  Status `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	Deleted bool   `json:"deleted"`
	// Kept is the reason why the source still uses storage although the policy sets delete_source.
	Kept   string `json:"kept,omitempty"`
	Detail string `json:"detail,omitempty"`
	// StorageClass is the class of the source object.
	StorageClass policy.StorageClass `json:"-"`
	// Notable is set for a result that the policy alone does not explain.
	Notable bool `json:"-"`
}

// result is the part of an ObjectResult that does not describe the object.
type result struct {
	status         Status
	reason, detail string
	keptReason     string
	// isRoutine is set if the policy alone explains a skip.
	isRoutine bool
}

var (
	resultAlreadyArchived = result{status: Skipped, reason: ReasonAlreadyArchived, isRoutine: true}
	resultOverCap         = result{status: Skipped, reason: ReasonOverCap, isRoutine: true}
)

func newSkipResult(reason string) *result { return &result{status: Skipped, reason: reason} }

// classifyReadError returns the result of an object whose read failed with err.
func classifyReadError(err error) *result {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return newSkipResult(ReasonVanished)
	case errors.Is(err, store.ErrPreconditionFailed):
		return newSkipResult(ReasonChanged)
	case errors.Is(err, store.ErrOffline):
		return newSkipResult(ReasonOffline)
	case errors.Is(err, store.ErrCustomerKey):
		return newSkipResult(ReasonCustomerKey)
	case errors.Is(err, store.ErrUnstorable):
		return &result{status: Skipped, reason: ReasonUnstorable, detail: err.Error()}
	case errors.Is(err, store.ErrInvalidKey):
		return &result{status: Skipped, reason: ReasonNotAnObject, detail: err.Error()}
	case errors.Is(err, store.ErrAccessDenied):
		return &result{status: Failed, reason: ReasonDenied, detail: err.Error()}
	}
	return &result{status: Failed, reason: ReasonUnreadable, detail: err.Error()}
}

func (r result) toObjectResult(object *store.Object) ObjectResult {
	return ObjectResult{
		Key: object.Key, Version: object.Version, Size: object.Size, Status: r.status, Reason: r.reason, Kept: r.keptReason,
		Detail: r.detail, StorageClass: object.StorageClass, Notable: r.status != Archived && !r.isRoutine,
	}
}
