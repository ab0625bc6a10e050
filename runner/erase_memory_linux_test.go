//go:build soak

package runner

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// measurePeakBytes runs archiver and returns its peak resident memory. It polls VmHWM, because ru_maxrss includes the parent's.
func measurePeakBytes(t *testing.T, args ...string) (peakBytes int64, output string) {
	t.Helper()
	var combined bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "archiver", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"AWS_EC2_METADATA_DISABLED=true"}, &combined, &combined
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil || peakBytes == 0 {
				t.Fatalf("archiver %s: error %v, peakBytes %d\n%.2000s", args[0], err, peakBytes, &combined)
			}
			return peakBytes, combined.String()
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, field, _ := strings.Cut(string(status), "VmHWM:")
			var kibibytes int64
			_, _ = fmt.Sscan(field, &kibibytes) // The field is absent once the process has exited.
			peakBytes = max(peakBytes, kibibytes<<10)
		}
	}
}

func TestSoakEraseAndPruneOfLongKeysStayUnder512MiB(t *testing.T) {
	const bundleCount, rowsPerBundle = 5, 60_000 // Two rows in three are erased: 200,000.
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	archive, listPath := t.TempDir(), filepath.Join(t.TempDir(), "keys.txt")
	c, err := catalog.Open(t.Context(), catalog.Config{
		Stores: opener.New(aws.Config{}, opener.Options{}), Archive: policy.Archive{Address: address.Address(archive)}, Create: true,
	})
	check(err)
	var list bytes.Buffer
	padding, now := strings.Repeat(strings.Repeat("x", 99)+"/", 10), time.Now().UTC().Truncate(time.Second)
	for bundleIndex := range bundleCount {
		draft, err := c.BeginDraft(t.Context(), catalog.DraftOptions{Root: "s3://logs/", Format: policy.TarZst, StorageClass: policy.Standard})
		check(err)
		for i := range rowsPerBundle {
			row := manifest.Row{Key: fmt.Sprintf("%d/%s%022d", bundleIndex, padding, i), Size: 1, LastModified: now, ObservedAt: now, Attributes: &store.Attributes{}}
			if i%3 != 0 {
				fmt.Fprintf(&list, "s3://logs/%s\n", row.Key)
			} else if i > 0 {
				row.LastModified = now.AddDate(-2, 0, 0)
			}
			check(draft.Add(row, strings.NewReader("x")))
		}
		_, err = draft.Commit(t.Context())
		check(err)
		check(draft.Close(t.Context()))
	}
	check(os.WriteFile(listPath, list.Bytes(), 0o600))
	for _, step := range []struct {
		args     []string
		expected string
	}{
		{[]string{"erase", archive, "--objects-from", listPath, "--json"}, `"hidden":{"objects":200000,`},
		{[]string{"prune", archive, "--expire-after", "1y", "--json"}, `"expired":{"objects":99995,`},
	} {
		peakBytes, output := measurePeakBytes(t, step.args...)
		t.Logf("%s peaked at %d MiB", step.args[0], peakBytes>>20)
		if peakBytes >= 512<<20 || !strings.Contains(output, step.expected) {
			t.Errorf("%s: expected under 512 MiB and %s in %.2000s", step.args[0], step.expected, output)
		}
	}
}
