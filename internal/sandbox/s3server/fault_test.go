package s3server_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func (f fixture) injectFault(fault s3server.Fault) {
	f.server.SetFaults(func(*s3server.Request) s3server.Fault { return fault })
}

func TestFailedWriteTakesEffectOnlyIfTheFaultSaysSo(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		for _, test := range []struct {
			fault  s3server.Fault
			stored bool
		}{
			{s3server.Fault{Drop: true}, false},
			{s3server.Fault{LoseReply: true}, true},
			{s3server.Fault{Status: 500, Code: "InternalError"}, false},
			{s3server.Fault{Status: 500, Code: "InternalError", Apply: true}, true},
		} {
			f.bucket.Delete(*key)
			f.injectFault(test.fault)
			err := f.putObject(s3.PutObjectInput{}, "body").err
			if _, stored := f.bucket.Get(*key); err == nil || stored != test.stored {
				f.Errorf("%+v: error %v, stored %t", test.fault, err, stored)
			}
		}
	})
}

func TestBodiesAreTruncated(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		f.bucket.PutBytes(*key, []byte("0123456789"))
		f.injectFault(s3server.Fault{CutBody: true, BodyBytes: 4})
		cut := f.getObject(s3.GetObjectInput{})
		assertEqual(f, cut.value, "0123")
		assertEqual(f, errors.Is(cut.err, io.ErrUnexpectedEOF), true)

		f.injectFault(s3server.Fault{StallBody: true, BodyBytes: 4})
		ctx, cancel := context.WithCancel(f.Context())
		body := newResult(f.client.GetObject(ctx, &s3.GetObjectInput{Bucket: bucket, Key: key})).assertSuccess(f).Body
		newResult(io.ReadFull(body, make([]byte, 4))).assertSuccess(f)
		go cancel()
		assertEqual(f, errors.Is(newResult(io.ReadAll(body)).err, context.Canceled), true)
	})
}

func TestFailuresInsideASuccess(t *testing.T) {
	f := newFixture(t)
	request := f.uploadParts("", []byte("part"))
	f.injectFault(s3server.Fault{Status: 200, Code: "InternalError"})
	f.completeUpload(request).assertErrorCode(f, "InternalError")

	f.bucket.PutBytes("a", nil)
	f.bucket.PutBytes("b", nil)
	f.injectFault(s3server.Fault{KeyErrors: map[string]string{"b": "InternalError"}})
	f.deleteBatch(types.ObjectIdentifier{Key: aws.String("a")}, types.ObjectIdentifier{Key: aws.String("b")})
	assertEqual(f, f.bucket.Keys(""), []string{"b"})
}

func TestCallbacksSurroundTheRequest(t *testing.T) {
	f := newFixture(t)
	f.injectFault(s3server.Fault{Before: func() { f.bucket.PutBytes(*key, []byte("new")) }, After: func() { f.bucket.Delete(*key) }})
	assertEqual(f, f.getObject(s3.GetObjectInput{}).assertSuccess(f), "new")
	assertEqual(f, f.bucket.Keys(""), nil)
}

func TestConfigRetriesAndEveryAttemptIsCounted(t *testing.T) {
	f := newFixture(t)
	f.client = f.server.Client()
	f.bucket.PutBytes(*key, []byte("body"))
	faults := []s3server.Fault{{Drop: true}, {Status: 503, Code: "SlowDown"}, {}}
	f.server.SetFaults(func(*s3server.Request) (next s3server.Fault) {
		next, faults = faults[0], faults[1:]
		return next
	})
	f.getObject(s3.GetObjectInput{}).assertSuccess(f)
	counts := f.server.Counts()
	assertEqual(f, []int64{counts.Ops[s3server.GetObject].Requests, counts.Total().Failed, counts.Throttled}, []int64{3, 2, 1})
}

func TestBatchCountsOnlyAgainstItsPrefixRateLimit(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *s3server.Options) { o.WritesPerSecond = 1 })
	batch := make([]types.ObjectIdentifier, 1000)
	for i := range batch {
		batch[i].Key = aws.String("hot/key")
	}
	f.deleteBatch(batch...)
	f.putObject(s3.PutObjectInput{Key: aws.String("hot/other")}, "").assertErrorCode(f, "SlowDown")
	f.putObject(s3.PutObjectInput{Key: aws.String("quiet/other")}, "").assertSuccess(f)
}

func TestOperationsCanBeDisabled(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *s3server.Options) { o.NotImplemented = []s3server.Op{s3server.GetObjectTagging} })
	newResult(f.client.GetObjectTagging(t.Context(), &s3.GetObjectTaggingInput{Bucket: bucket, Key: key})).assertErrorCode(f, "NotImplemented")
}
