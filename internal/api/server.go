package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log"
	"net"
	"net/http"
	"strings"
	"time"
)

// RequireToken passes a request to next only if it has token as its bearer token.
func RequireToken(token string, next http.Handler) http.Handler {
	// Compare digests, so that the timing does not reveal the token's length.
	expected := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		actual := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if subtle.ConstantTimeCompare(actual[:], expected[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", "Bearer")
			newHTTPError(http.StatusUnauthorized, "the token is missing or wrong: send the header Authorization: Bearer TOKEN").toResponse().writeTo(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Serve serves handler until ctx ends, and then waits for the requests in progress.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, errors *log.Logger) error {
	const (
		headerTimeout = 10 * time.Second
		writeTimeout  = Timeout + 5*time.Second
	)
	server := &http.Server{
		Handler: handler, ErrorLog: errors, MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: Timeout, WriteTimeout: writeTimeout, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), headerTimeout+writeTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}
