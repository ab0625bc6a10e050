package image

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Push stores the image in an existing ECR repository, unless it is there already. Its tag comes from
// its digest, so a repository may forbid changing tags, and a rule that expires untagged images spares it.
func (i *Image) Push(ctx context.Context, client *ecr.Client, repository string) error {
	if err := i.pushToRepository(ctx, client, repository); err != nil {
		return fmt.Errorf("push the runner's image to %s: %w", repository, err)
	}
	return nil
}

func (i *Image) pushToRepository(ctx context.Context, client *ecr.Client, repository string) error {
	token, err := client.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return err
	}
	if len(token.AuthorizationData) == 0 {
		return errors.New("ECR gave no authorization token")
	}
	login := token.AuthorizationData[0]
	registry, err := url.Parse(aws.ToString(login.ProxyEndpoint))
	if err != nil {
		return err
	}
	tag, err := name.NewTag(registry.Host+"/"+repository+":"+strings.Replace(i.Digest, ":", "-", 1), name.StrictValidation)
	if err != nil {
		return err
	}
	auth := authn.FromConfig(authn.AuthConfig{Auth: aws.ToString(login.AuthorizationToken)})
	return remote.Write(tag, i.content, remote.WithContext(ctx), remote.WithAuth(auth))
}
