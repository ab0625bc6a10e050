package jobs

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxNotifiedProblems keeps a notification within the size of an SNS message.
const maxNotifiedProblems = 20

// UnsentNotification is the latest notification of one kind that a policy's jobs could not publish.
type UnsentNotification struct {
	Policy   string    `json:"policy"`
	Kind     string    `json:"kind"`
	Status   string    `json:"status"`
	ID       string    `json:"id"`
	FailedAt time.Time `json:"failed_at"`
	Error    string    `json:"error"`
}

// sendNotification publishes message to the job's topic, if it has one. For a policy's job, it stores a failure as an
// UnsentNotification, and a success deletes the one of the same kind.
func (j *Job) sendNotification[T any](ctx context.Context, message dispatch.Message[T]) error {
	message.Archive = j.Archive.Address
	notifyErr := dispatch.Notify(ctx, j.AWS, j.TopicARN, message)
	if j.TopicARN == "" || j.Policy == nil {
		return notifyErr
	}
	name := layout.UnsentNotifications + url.PathEscape(j.Policy.Name) + "." + message.Kind + ".json"
	archive, err := j.openCatalog(ctx)
	if err == nil && notifyErr == nil {
		err = archive.State().Remove(ctx, name)
	} else if err == nil {
		err = archive.State().WriteJSON(ctx, name, UnsentNotification{
			Policy: j.Policy.Name, Kind: message.Kind, Status: message.Status, ID: message.ID, FailedAt: time.Now().UTC(), Error: notifyErr.Error(),
		})
	}
	if err != nil {
		// An error here would make Batch repeat a job, and a notification, that succeeded.
		hclog.FromContext(ctx).Debug("record of unsent notification not updated", "name", name, "error", err)
	}
	return notifyErr
}

// ListUnsentNotifications returns the unsent notifications of the policy policyName, or of all policies if it is "".
func ListUnsentNotifications(ctx context.Context, archive *catalog.Catalog, policyName string) ([]UnsentNotification, error) {
	notifications := []UnsentNotification{}
	for file, err := range archive.State().List(ctx, layout.UnsentNotifications) {
		if err != nil {
			return nil, err
		}
		notification, _, err := archive.State().ReadJSON[UnsentNotification](ctx, file.Key)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if policyName == "" || notification.Policy == policyName {
			notifications = append(notifications, notification)
		}
	}
	return notifications, nil
}
