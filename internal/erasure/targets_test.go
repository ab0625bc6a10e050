package erasure

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
)

func TestTheRequestDigestIsThatOfFormat1Records(t *testing.T) {
	for _, request := range []Request{
		{Objects: []address.Address{"s3://b/<a>", "s3://b/\"é\n"}},
		{Prefixes: []address.Address{"s3://b/p/", "s3://b/q/"}},
		{Objects: []address.Address{"s3://b/p/a"}, Prefixes: []address.Address{"s3://b/p/"}},
	} {
		targets := newTargetSet(request)
		if actual, expected := targets.computeDigest(), gc.Digest([][]address.Address{targets.objects, targets.prefixes}); actual != expected {
			t.Errorf("digest of %+v = %s, expected %s", request, actual, expected)
		}
	}
}

func TestCompactTargetsMatchTheSameAddresses(t *testing.T) {
	getAddress := func(i int) address.Address {
		return address.S3("b", fmt.Sprintf("%05d%s", i, strings.Repeat("x", 1000)))
	}
	var request Request
	for i := 0; i < 4000; i += 2 {
		request.Objects = append(request.Objects, getAddress(i))
	}
	targets := newTargetSet(request)
	targets.replaceWithHashes()
	if targets.objects != nil {
		t.Fatal("compact kept the addresses")
	}
	for i := range 4000 {
		_, isTarget := targets.findTarget(getAddress(i))
		_, mayHaveTarget := targets.findInRange(getAddress(i), getAddress(i))
		if isTarget != (i%2 == 0) || isTarget && !mayHaveTarget {
			t.Fatalf("address %d: match = %t, within = %t", i, isTarget, mayHaveTarget)
		}
	}
}
