package doctor

import "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"

// permissions names what a check needs on each cloud: IAM actions, IAM permissions or RBAC actions. A directory has none.
type permissions map[address.Cloud]string

var (
	listPermissions = permissions{address.AWS: "s3:ListBucket", address.Google: "storage.objects.list", address.Azure: "blobs/read"}
	readPermissions = permissions{address.AWS: "s3:GetObject, and kms:Decrypt under SSE-KMS", address.Google: "storage.objects.get", address.Azure: "blobs/read"}
	tagPermissions  = permissions{address.AWS: "s3:GetObjectTagging", address.Google: "storage.objects.get", address.Azure: "blobs/tags/read"}
	aclPermissions  = permissions{address.AWS: "s3:GetBucketOwnershipControls, s3:GetObjectAcl", address.Google: "storage.buckets.get, storage.objects.getIamPolicy"}

	listVersionsPermissions = permissions{address.AWS: "s3:ListBucketVersions", address.Google: "storage.objects.list", address.Azure: "blobs/read"}
	annotationPermissions   = permissions{address.AWS: "s3:ListObjectAnnotations", address.Google: "storage.objects.get", address.Azure: "blobs/read"}
	listUploadsPermissions  = permissions{address.AWS: "s3:ListBucketMultipartUploads"}
	replicationPermissions  = permissions{address.AWS: "s3:GetReplicationConfiguration", address.Azure: "storageAccounts/objectReplicationPolicies/read"}
	deletePermissions       = permissions{
		address.AWS: "s3:GetBucketVersioning, s3:DeleteObject", address.Google: "storage.buckets.get, storage.objects.delete, and storage.objects.create for the probe",
		address.Azure: "blobs/delete, blobs/tags/read, and blobs/write and blobs/tags/write for the probe",
	}
	readInputPermissions = permissions{address.AWS: "s3:ListBucket, s3:GetObject", address.Google: "storage.objects.list, storage.objects.get", address.Azure: "blobs/read"}

	openArchivePermissions = permissions{address.AWS: "s3:GetObject, s3:ListBucket", address.Google: "storage.objects.get, storage.objects.list", address.Azure: "blobs/read"}
	statePermissions       = permissions{
		address.AWS: "s3:PutObject, s3:DeleteObject", address.Google: "storage.objects.create, storage.objects.delete", address.Azure: "blobs/write, blobs/delete",
	}
	uploadPermissions = permissions{
		address.AWS: "s3:PutObject, s3:AbortMultipartUpload, s3:ListBucketMultipartUploads", address.Google: "storage.objects.create", address.Azure: "blobs/write",
	}
	lifecyclePermissions = permissions{
		address.AWS: "s3:GetLifecycleConfiguration, s3:GetEncryptionConfiguration", address.Google: "storage.buckets.get", address.Azure: "storageAccounts/managementPolicies/read",
	}
)
