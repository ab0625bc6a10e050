package provider

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// withTerraformLogger returns ctx with an hclog logger that forwards the records of the internal packages to tflog.
func withTerraformLogger(ctx context.Context) context.Context {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard})
	logger.RegisterSink(&terraformSink{ctx: ctx})
	return hclog.WithContext(ctx, logger)
}

// terraformSink writes hclog records to the tflog logger in ctx.
type terraformSink struct{ ctx context.Context }

// Accept implements hclog.SinkAdapter. The internal packages log only at the debug and trace levels.
func (s *terraformSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	fields := map[string]any{}
	for pair := range slices.Chunk(args, 2) {
		fields[fmt.Sprint(pair[0])] = pair[len(pair)-1]
	}
	if level == hclog.Trace {
		tflog.Trace(s.ctx, message, fields)
		return
	}
	tflog.Debug(s.ctx, message, fields)
}
