package main

import (
	"fmt"
	"io"
	"log"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// row is one timed command whose result was checked.
type row struct {
	name, program string
	volume
	usage
	serverCPU time.Duration
	counts    s3server.Counts
	// stored is the bytes that the command left in S3, where it archives.
	stored int64
	note   string
}

// addAttempt adds the times and requests of attempt to r, and keeps the higher peak memory.
func (r *row) addAttempt(attempt *row) {
	r.Wall, r.CPU, r.serverCPU = r.Wall+attempt.Wall, r.CPU+attempt.CPU, r.serverCPU+attempt.serverCPU
	r.PeakBytes, r.counts = max(r.PeakBytes, attempt.PeakBytes), r.counts.Plus(attempt.counts)
}

func (r *row) getObjectsPerSecond() float64 { return float64(r.objects) / r.Wall.Seconds() }

func (r *row) getBytesPerSecond() float64 { return float64(r.bytes) / r.Wall.Seconds() }

func (r *row) getSeconds() float64 { return r.Wall.Seconds() }

func (r *row) getPeakMiB() float64 { return float64(r.PeakBytes) / mib }

func (r *row) divideByObjects(amount float64) float64 { return amount / float64(r.objects) }

func (r *row) countRequests() float64 { return float64(r.counts.Total().Requests) }

// getRequestCost prices the requests that the server counted. Retrievals and storage are not among them.
func (r *row) getRequestCost() float64 {
	var billed store.RequestCounts
	for op, count := range r.counts.Ops {
		billed = billed.Plus(getBilledRequests(op, count.Requests))
	}
	prices := pricing.DefaultPrices()
	var total pricing.Dollars
	// The request that makes an object pays the price of its class.
	for class, objects := range r.counts.Created {
		billed.Put -= objects
		total += prices.Write(policy.StorageClass(class), objects)
	}
	return float64(total + prices.Requests(billed))
}

// getBilledRequests returns count requests of op in their price class.
func getBilledRequests(op s3server.Op, count int64) store.RequestCounts {
	switch name := string(op); {
	case strings.HasPrefix(name, "Delete"), op == s3server.AbortMultipartUpload:
		return store.RequestCounts{}
	case strings.HasPrefix(name, "Get"), strings.HasPrefix(name, "Head"):
		return store.RequestCounts{Get: count}
	case strings.HasPrefix(name, "List"):
		return store.RequestCounts{List: count}
	}
	return store.RequestCounts{Put: count}
}

const (
	bulkHeading = "| Work | Program | Objects | Seconds | Objects/s | MB/s | CPU µs/object | Peak MiB | Requests/object | $/million | Stored/input | Server CPU | Note |"
	// singleHeading is for commands whose work is not a number of objects.
	singleHeading = "| Work | Program | Seconds | Peak MiB | S3 requests | KiB read | Note |"
)

// String formats r as a Markdown row under bulkHeading or, if it has no objects, under singleHeading.
func (r *row) String() string {
	seconds, peak := r.Wall.Seconds(), formatNonZero("%.0f", r.getPeakMiB())
	if r.objects == 0 {
		return formatTableLine(r.name, r.program, fmt.Sprintf("%.2f", seconds), peak,
			humanize.Commaf(r.countRequests()), humanize.Comma(r.counts.Total().BytesOut/kib), r.note)
	}
	return formatTableLine(r.name, r.program, formatCount(r.objects), fmt.Sprintf("%.1f", seconds),
		humanize.CommafWithDigits(r.getObjectsPerSecond(), getDecimalCount(r.getObjectsPerSecond())), fmt.Sprintf("%.0f", float64(r.bytes)/1e6/seconds),
		formatNonZero("%.0f", r.divideByObjects(float64(r.CPU.Microseconds()))), peak,
		formatNonZero("%.4f", r.divideByObjects(r.countRequests())), formatNonZero("%.3f", r.divideByObjects(r.getRequestCost())*1e6),
		formatNonZero("%.3f", float64(r.stored)/float64(r.bytes)), fmt.Sprintf("%.0f%%", 100*r.serverCPU.Seconds()/seconds), r.note)
}

func formatTableLine(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }

// formatNonZero formats value, or returns "" for zero, which means not measured or not applicable.
func formatNonZero(format string, value float64) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf(format, value)
}

// getDecimalCount returns how many decimals to print for value: 2 below 10, and otherwise 0.
func getDecimalCount(value float64) int {
	if value < 10 {
		return 2
	}
	return 0
}

// report collects the lines of the tables.
type report struct {
	bulk, single, targets []string
	failures              []error
}

// addRow logs r and adds it to its table. It adds a note to r if the server's CPU was the limit.
func (p *report) addRow(r *row) {
	if r.objects > 0 && r.serverCPU > r.Wall*9/10 {
		r.note = strings.TrimSpace("**The server was the limit.** " + r.note)
	}
	log.Print(r)
	if r.objects == 0 {
		p.single = append(p.single, r.String())
	} else {
		p.bulk = append(p.bulk, r.String())
	}
}

// checkAtLeast adds a target to the report, which is met if measured >= bound.
func (p *report) checkAtLeast(what string, measured, bound float64) {
	p.addTargetResult(what, "at least", fmt.Sprintf("%.4g", measured), bound, measured >= bound)
}

// checkAtMost adds a target to the report, which is met if measured <= bound.
func (p *report) checkAtMost(what string, measured, bound float64) {
	p.addTargetResult(what, "at most", fmt.Sprintf("%.4g", measured), bound, measured <= bound)
}

// addTargetResult formats a line of the target table, marked met or missed, and adds it.
func (p *report) addTargetResult(what, relation, measured string, bound float64, met bool) {
	result := "**missed**"
	if met {
		result = "met"
	}
	p.addTargetLine(fmt.Sprintf("| %s | %s %g | %s | %s |", what, relation, bound, measured, result))
}

// addTargetLine logs line and appends it to the target table.
func (p *report) addTargetLine(line string) {
	log.Print(line)
	p.targets = append(p.targets, line)
}

func (b *bench) printReport(out io.Writer, took time.Duration) {
	fmt.Fprintf(out, "%s/%s, %d cores, %s; %s. The run took %s.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), b.cores, took.Round(time.Second))
	if b.scale != 1 {
		fmt.Fprintf(out, "The work is scaled by %g. The targets are set for the full size.\n", b.scale)
	}
	if b.roundCount > 1 {
		fmt.Fprintf(out, "Each ratio with a range is the median of %d interleaved rounds.\n", b.roundCount)
	}
	printTable(out, bulkHeading, b.bulk)
	printTable(out, singleHeading, b.single)
	printTable(out, "| Target | Expected | Measured | |", b.targets)
	for _, failure := range b.failures {
		firstLine, _, _ := strings.Cut(failure.Error(), "\n")
		fmt.Fprintf(out, "\n**Failed** %s\n", firstLine)
	}
}

// printTable prints heading and lines as a Markdown table, or nothing if there are no lines.
func printTable(out io.Writer, heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s\n%s|\n%s\n", heading, strings.Repeat("|-", strings.Count(heading, "|")-1), strings.Join(lines, "\n"))
	}
}

// formatCount formats n with thousands separators.
func formatCount(n int) string { return humanize.Comma(int64(n)) }
