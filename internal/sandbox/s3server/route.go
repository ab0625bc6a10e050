package s3server

import (
	"net/http"
	"strings"
)

// Op is an operation, named as in the SDK.
type Op string

// The operations on objects, and those on buckets that tests name.
const (
	AbortMultipartUpload            Op = "AbortMultipartUpload"
	CompleteMultipartUpload         Op = "CompleteMultipartUpload"
	CopyObject                      Op = "CopyObject"
	CreateBucket                    Op = "CreateBucket"
	CreateMultipartUpload           Op = "CreateMultipartUpload"
	DeleteBucket                    Op = "DeleteBucket"
	DeleteObject                    Op = "DeleteObject"
	DeleteObjects                   Op = "DeleteObjects"
	DeleteObjectTagging             Op = "DeleteObjectTagging"
	GetBucketEncryption             Op = "GetBucketEncryption"
	GetBucketLifecycleConfiguration Op = "GetBucketLifecycleConfiguration"
	GetBucketLocation               Op = "GetBucketLocation"
	GetBucketOwnershipControls      Op = "GetBucketOwnershipControls"
	GetBucketVersioning             Op = "GetBucketVersioning"
	GetObject                       Op = "GetObject"
	GetObjectACL                    Op = "GetObjectAcl"
	GetObjectAnnotation             Op = "GetObjectAnnotation"
	GetObjectAttributes             Op = "GetObjectAttributes"
	GetObjectLegalHold              Op = "GetObjectLegalHold"
	GetObjectLockConfiguration      Op = "GetObjectLockConfiguration"
	GetObjectRetention              Op = "GetObjectRetention"
	GetObjectTagging                Op = "GetObjectTagging"
	HeadBucket                      Op = "HeadBucket"
	HeadObject                      Op = "HeadObject"
	ListBuckets                     Op = "ListBuckets"
	ListMultipartUploads            Op = "ListMultipartUploads"
	ListObjectAnnotations           Op = "ListObjectAnnotations"
	ListObjects                     Op = "ListObjects"
	ListObjectsV2                   Op = "ListObjectsV2"
	ListObjectVersions              Op = "ListObjectVersions"
	PutObject                       Op = "PutObject"
	PutObjectACL                    Op = "PutObjectAcl"
	PutObjectAnnotation             Op = "PutObjectAnnotation"
	PutObjectLegalHold              Op = "PutObjectLegalHold"
	PutObjectRetention              Op = "PutObjectRetention"
	PutObjectTagging                Op = "PutObjectTagging"
	RestoreObject                   Op = "RestoreObject"
	UploadPart                      Op = "UploadPart"
	UploadPartCopy                  Op = "UploadPartCopy"
	Unknown                         Op = "Unknown"
)

const (
	actionGet    = "s3:GetObject"
	actionPut    = "s3:PutObject"
	actionDelete = "s3:DeleteObject"
	actionList   = "s3:ListBucket"
	actionTags   = "s3:GetObjectTagging"
)

type operation struct {
	op Op
	// action is the permission needed; an operation without one asks for its own.
	action string
	run    func(*call) *apiError
}

// selector is a method and the query parameter that picks an operation.
type selector struct{ method, parameter string }

var objectOperations = map[selector]operation{
	{http.MethodGet, ""}:            {GetObject, actionGet, (*call).serveGetOrHeadObject},
	{http.MethodHead, ""}:           {HeadObject, actionGet, (*call).serveGetOrHeadObject},
	{http.MethodPut, ""}:            {PutObject, actionPut, (*call).servePutObject},
	{http.MethodDelete, ""}:         {DeleteObject, "", (*call).serveDeleteObject},
	{http.MethodGet, "attributes"}:  {GetObjectAttributes, "s3:GetObjectAttributes", (*call).serveGetObjectAttributes},
	{http.MethodPost, "restore"}:    {RestoreObject, "s3:RestoreObject", (*call).serveRestoreObject},
	{http.MethodPost, "uploads"}:    {CreateMultipartUpload, actionPut, (*call).serveCreateMultipartUpload},
	{http.MethodPut, "uploadId"}:    {UploadPart, actionPut, (*call).serveUploadPart},
	{http.MethodPost, "uploadId"}:   {CompleteMultipartUpload, actionPut, (*call).serveCompleteMultipartUpload},
	{http.MethodDelete, "uploadId"}: {AbortMultipartUpload, "s3:AbortMultipartUpload", (*call).serveAbortMultipartUpload},
	{http.MethodGet, "tagging"}:     {GetObjectTagging, actionTags, (*call).serveGetObjectTagging},
	{http.MethodPut, "tagging"}:     {PutObjectTagging, "s3:PutObjectTagging", (*call).servePutObjectTagging},
	{http.MethodDelete, "tagging"}:  {DeleteObjectTagging, "s3:DeleteObjectTagging", (*call).serveDeleteObjectTagging},
	{http.MethodGet, "acl"}:         {GetObjectACL, "s3:GetObjectAcl", (*call).serveGetObjectACL},
	{http.MethodPut, "acl"}:         {PutObjectACL, "s3:PutObjectAcl", (*call).servePutObjectACL},
	{http.MethodGet, "annotation"}:  {ListObjectAnnotations, "s3:ListObjectAnnotations", (*call).serveListObjectAnnotations},
	{http.MethodPut, "annotation"}:  {PutObjectAnnotation, "s3:PutObjectAnnotation", (*call).servePutObjectAnnotation},
	{http.MethodGet, "retention"}:   {GetObjectRetention, "s3:GetObjectRetention", (*call).serveGetObjectRetention},
	{http.MethodPut, "retention"}:   {PutObjectRetention, "s3:PutObjectRetention", (*call).servePutObjectRetention},
	{http.MethodGet, "legal-hold"}:  {GetObjectLegalHold, "s3:GetObjectLegalHold", (*call).serveGetObjectLegalHold},
	{http.MethodPut, "legal-hold"}:  {PutObjectLegalHold, "s3:PutObjectLegalHold", (*call).servePutObjectLegalHold},
}

var bucketOperations = map[selector]operation{
	{http.MethodGet, ""}:          {ListObjects, actionList, (*call).serveListObjects},
	{http.MethodHead, ""}:         {HeadBucket, actionList, (*call).serveHeadBucket},
	{http.MethodPut, ""}:          {CreateBucket, "s3:CreateBucket", (*call).serveCreateBucket},
	{http.MethodDelete, ""}:       {DeleteBucket, "s3:DeleteBucket", (*call).serveDeleteBucket},
	{http.MethodGet, "list-type"}: {ListObjectsV2, actionList, (*call).serveListObjects},
	{http.MethodGet, "versions"}:  {ListObjectVersions, "s3:ListBucketVersions", (*call).serveListObjectVersions},
	{http.MethodGet, "uploads"}:   {ListMultipartUploads, "s3:ListBucketMultipartUploads", (*call).serveListMultipartUploads},
	{http.MethodGet, "location"}:  {GetBucketLocation, "s3:GetBucketLocation", (*call).serveGetBucketLocation},
	{http.MethodPost, "delete"}:   {DeleteObjects, "", (*call).serveDeleteObjects},
}

// versionActions replace an action when the request names a version.
var versionActions = map[string]string{
	actionGet:                "s3:GetObjectVersion",
	actionDelete:             "s3:DeleteObjectVersion",
	actionTags:               "s3:GetObjectVersionTagging",
	"s3:GetObjectAttributes": "s3:GetObjectVersionAttributes",
	"s3:PutObjectTagging":    "s3:PutObjectVersionTagging",
	"s3:DeleteObjectTagging": "s3:DeleteObjectVersionTagging",
	"s3:GetObjectAcl":        "s3:GetObjectVersionAcl",
	"s3:PutObjectAcl":        "s3:PutObjectVersionAcl",

	"s3:ListObjectAnnotations": "s3:ListObjectVersionAnnotations",
	"s3:GetObjectAnnotation":   "s3:GetObjectVersionAnnotation",
	"s3:PutObjectAnnotation":   "s3:PutObjectVersionAnnotation",
}

// routeRequest returns the request's operation: lookUpOperation's, refined for copies and single annotations, or Unknown.
func (c *call) routeRequest() operation {
	found := c.lookUpOperation()
	copies := c.getHeader("X-Amz-Copy-Source") != ""
	switch {
	case found.op == "":
		found.op = Unknown
	case found.op == PutObject && copies:
		found.op, found.run = CopyObject, (*call).serveCopyObject
	case found.op == UploadPart && copies:
		found.op = UploadPartCopy
	case found.op == ListObjectAnnotations && c.Query.Has("annotationName"):
		found = operation{GetObjectAnnotation, "s3:GetObjectAnnotation", (*call).serveGetObjectAnnotation}
	}
	return found
}

// lookUpOperation returns the operation for the request's method, path and subresource, or the zero operation.
func (c *call) lookUpOperation() operation {
	method := c.http.Method
	if c.Bucket == "" {
		if method != http.MethodGet {
			return operation{}
		}
		return operation{ListBuckets, "s3:ListAllMyBuckets", (*call).serveListBuckets}
	}
	operations := objectOperations
	if c.Key == "" {
		operations = bucketOperations
	}
	plain := true
	for parameter := range c.Query {
		if found, ok := operations[selector{method, parameter}]; ok {
			return found
		}
		if found, ok := settings[parameter]; ok && c.Key == "" {
			return found.getOperation(method, parameter)
		}
		switch parameter {
		case "x-id", "versionId", "prefix", "delimiter", "marker", "max-keys", "encoding-type", "response-cache-control",
			"response-content-disposition", "response-content-encoding", "response-content-language", "response-content-type", "response-expires":
		default:
			// An unknown subresource must not be taken for the object or bucket itself.
			plain = plain && c.Query.Has(signatureParameter) && strings.HasPrefix(strings.ToLower(parameter), "x-amz-")
		}
	}
	if !plain {
		return operation{}
	}
	return operations[selector{method, ""}]
}
