package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/netutil"
)

const (
	// shutdownTimeout is below the 30 seconds after which ECS and Kubernetes kill a container by default.
	shutdownTimeout   = 25 * time.Second
	readHeaderTimeout = 10 * time.Second
	// readTimeout covers the request body, also that of a rejected request.
	readTimeout = time.Minute
	// idleTimeout exceeds the default of AWS's load balancers, so that they close an idle connection first.
	idleTimeout    = 75 * time.Second
	maxHeaderBytes = 32 << 10
	maxConnections = 4096
)

// Serve serves handler until ctx is done, and then waits up to shutdownTimeout for active requests. With a nil
// tlsConfig it serves plain HTTP.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, tlsConfig *tls.Config, log hclog.Logger) error {
	server := &http.Server{
		Handler: handler, ErrorLog: log.StandardLogger(nil),
		BaseContext:    func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if tlsConfig != nil {
		// Like S3, this offers only HTTP/1.1.
		listener = tls.NewListener(listener, tlsConfig)
	}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	err := server.Shutdown(shutdownCtx)
	if errors.Is(err, context.DeadlineExceeded) {
		log.Warn("closing the connections that are still active", "shutdown_timeout", shutdownTimeout.String())
		return server.Close()
	}
	return err
}
