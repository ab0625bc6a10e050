package azureserver

import (
	"net/http"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
)

// rehydration is a copy from the Archive tier. Azurite has already completed it.
type rehydration struct {
	priority string
	endsAt   time.Time
}

// SetRehydrationDelay sets how long each later copy from the Archive tier takes. The default is zero.
func (f *Front) SetRehydrationDelay(delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rehydrationDelay = delay
}

// CompleteRehydrations ends the pending copies, and returns their priorities, sorted.
func (f *Front) CompleteRehydrations() (priorities []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pending := range f.rehydrations {
		priorities = append(priorities, pending.priority)
	}
	clear(f.rehydrations)
	slices.Sort(priorities)
	return priorities
}

func (f *Front) getRehydration(id blobID) (priority string, isPending bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pending := f.rehydrations[id]; pending != nil && time.Now().Before(pending.endsAt) {
		return pending.priority, true
	}
	return "", false
}

// handlePendingWrite returns the response to a write to a blob that is being rehydrated, or nil to forward the request.
func (f *Front) handlePendingWrite(request *http.Request, id blobID, component string) *http.Response {
	if _, isPending := f.getRehydration(id); !isPending || request.Method == http.MethodDelete {
		return nil
	}
	if component != "tier" {
		return newErrorResponse(http.StatusConflict, bloberror.BlobArchived)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if priority := request.Header.Get("X-Ms-Rehydrate-Priority"); priority == string(blob.RehydratePriorityHigh) && f.rehydrations[id] != nil {
		f.rehydrations[id].priority = priority
	}
	return newResponse(http.StatusAccepted, nil)
}
