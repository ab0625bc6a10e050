package deploy

import (
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

// NormalizeAddresses rewrites each S3 address in its canonical form. It leaves others for validation to reject.
func NormalizeAddresses(addresses ...*address.Address) {
	for _, configured := range addresses {
		if parsed, err := address.Parse(string(*configured)); err == nil && parsed.IsS3() {
			*configured = parsed
		}
	}
}

// normalizeLists replaces each list with a copy whose addresses are in canonical form.
func normalizeLists(lists ...*[]address.Address) {
	for _, list := range lists {
		*list = slices.Clone(*list)
		for i := range *list {
			NormalizeAddresses(&(*list)[i])
		}
	}
}

// Normalize returns p with its addresses in canonical form.
func (p API) Normalize() API {
	normalizeLists(&p.Sources, &p.Destinations, &p.Lists)
	return p
}

// Normalize returns i with its address in canonical form.
func (i Index) Normalize() Index {
	NormalizeAddresses(&i.Archive)
	return i
}

// Normalize returns p with its defaults filled in and its addresses in canonical form.
func (p Policy) Normalize() Policy {
	p.Policy = p.WithDefaults()
	NormalizeAddresses(&p.Source, &p.Inventory, &p.KeyList)
	if p.AccessLogs != nil {
		p.AccessLogs = new(*p.AccessLogs)
		NormalizeAddresses(&p.AccessLogs.Address)
	}
	return p
}

// Normalize returns r with its defaults filled in and its addresses in canonical form.
func (r Restore) Normalize() Restore {
	normalizeLists(&r.Objects, &r.Prefixes, &r.Within)
	NormalizeAddresses(&r.ObjectsFrom, &r.To)
	r.Request = r.WithDefaults()
	return r
}

// Normalize returns g with its addresses in canonical form.
func (g Gateway) Normalize() Gateway {
	normalizeLists(&g.Sources)
	return g
}
