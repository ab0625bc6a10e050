package gateway

import (
	"fmt"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// metricSet has only labels with a bounded set of values: no bucket, key or access key id.
type metricSet struct {
	set              *metrics.Set
	activeRequests   *metrics.Gauge
	responseBytes    *metrics.Counter
	abortedResponses *metrics.Counter
}

func newMetricSet() *metricSet {
	set := metrics.NewSet()
	return &metricSet{
		set:              set,
		activeRequests:   set.NewGauge("archiver_gateway_active_requests", nil),
		responseBytes:    set.NewCounter("archiver_gateway_response_bytes_total"),
		abortedResponses: set.NewCounter("archiver_gateway_aborted_responses_total"),
	}
}

func (m *metricSet) recordRequest(r *request, duration time.Duration, isAborted bool) {
	labels := fmt.Sprintf("operation=%q,origin=%q", r.operationName, r.origin)
	m.set.GetOrCreateCounter(fmt.Sprintf(`archiver_gateway_requests_total{%s,status="%d"}`, labels, r.status)).Inc()
	m.set.GetOrCreatePrometheusHistogram("archiver_gateway_request_duration_seconds{" + labels + "}").Update(duration.Seconds())
	m.responseBytes.AddInt64(r.bytesSent)
	if isAborted {
		m.abortedResponses.Inc()
	}
}

// ServeMetrics writes the gateway's and the process's metrics in Prometheus's text format.
func (g *Gateway) ServeMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	g.metrics.set.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
}
