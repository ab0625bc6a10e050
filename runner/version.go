package runner

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/version"
)

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  requireArguments(),
		RunE: func(*cobra.Command, []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.printResult(build, func(w io.Writer) {
				fmt.Fprintf(w, "archiver %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			})
		},
	}
}
