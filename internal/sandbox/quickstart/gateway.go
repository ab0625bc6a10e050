package quickstart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// ReadThroughGateway archives the objects under source into GLACIER_IR with the archiver command, deleting them. It then
// reads object with the AWS CLI through a gateway, and compares it with expected. The first three are s3:// addresses.
func ReadThroughGateway(ctx context.Context, sb *sandbox.Sandbox, source, archive, object string, expected []byte, logf func(string, ...any)) error {
	archiver, err := sandbox.BuildRunner()
	if err != nil {
		return err
	}
	if _, err := runCommand(ctx, sb.Env(), archiver, "archive", source, archive, "--min-age", "30d", "--storage-class", "GLACIER_IR", "--delete-source"); err != nil {
		return err
	}
	if _, err := runCommand(ctx, sb.Env(), "aws", "s3", "cp", object, "-"); !strings.Contains(fmt.Sprint(err), "404") {
		return errors.Join(fmt.Errorf("a direct read of the archived %s did not return 404", object), err)
	}
	logf("%s is archived in GLACIER_IR: aws s3 cp %s - now gets 404", source, object)

	const accessKeyID, secretKey = "demo", "demo-secret-key"
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gateway := exec.CommandContext(ctx, archiver, "gateway", archive, "--source", source, "--listen", "127.0.0.1:0", "--json")
	gateway.Env = append(sb.Env(), "ARCHIVER_GATEWAY_ACCESS_KEY_ID="+accessKeyID, "ARCHIVER_GATEWAY_SECRET_ACCESS_KEY="+secretKey)
	var stderr bytes.Buffer
	gateway.Stderr = &stderr
	stdout, err := gateway.StdoutPipe()
	if err != nil {
		return err
	}
	if err := gateway.Start(); err != nil {
		return err
	}
	stopGateway := func() {
		cancel()
		_ = gateway.Wait() // It reports the kill.
	}
	defer stopGateway()
	var endpoint struct{ URL string }
	if err := json.NewDecoder(stdout).Decode(&endpoint); err != nil {
		stopGateway()
		return fmt.Errorf("read the gateway's URL: %w\n%s", err, &stderr)
	}
	logf("archiver gateway %s --source %s listens at %s", archive, source, endpoint.URL)

	clientEnv := append(sb.Env(), "AWS_ACCESS_KEY_ID="+accessKeyID, "AWS_SECRET_ACCESS_KEY="+secretKey)
	actual, err := runCommand(ctx, clientEnv, "aws", "--endpoint-url", endpoint.URL, "s3", "cp", object, "-")
	if err != nil {
		return err
	}
	if !bytes.Equal(actual, expected) {
		return fmt.Errorf("the gateway returned %d bytes for %s, which differ from the original %d", len(actual), object, len(expected))
	}
	logf("aws --endpoint-url %s s3 cp %s - gets the original %s", endpoint.URL, object, humanize.Bytes(uint64(len(actual))))
	return nil
}

// runCommand returns the command's standard output. Its error includes the standard error.
func runCommand(ctx context.Context, env []string, name string, arguments ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, arguments...)
	cmd.Env = env
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return output, nil
}
