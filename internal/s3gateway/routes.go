package s3gateway

import (
	"cmp"
	"slices"
	"strings"
)

// level is what a request's path names.
type level int

const (
	onService level = iota
	onBucket
	onObject
)

// route is one call of the S3 API. A request with any parameter or x-amz header that its route does
// not list is refused: that is how PutObjectAcl is never taken for PutObject.
type route struct {
	name   string
	level  level
	method string
	// selector is the parameter that tells the call from those listed after it.
	selector   string
	parameters []string
	// headers lacks "X-Amz-". A name that ends in a hyphen stands for all that start so.
	headers []string
	serve   func(*request) error
}

var (
	listParameters = []string{"prefix", "delimiter", "max-keys", "encoding-type"}
	readParameters = []string{
		"versionId", "response-cache-control", "response-content-disposition", "response-content-encoding",
		"response-content-language", "response-content-type", "response-expires",
	}
	// anyCallHeaders describe a request or its body.
	anyCallHeaders = []string{
		"Date", "Content-Sha256", "User-Agent", "Api-Version", "Te", "Request-Payer", "Decoded-Content-Length", "Trailer",
		"Sdk-Checksum-Algorithm", "Checksum-Mode", "Checksum-Algorithm", "Checksum-Type",
		"Checksum-Crc32", "Checksum-Crc32c", "Checksum-Crc64nvme", "Checksum-Sha1", "Checksum-Sha256",
	}
	createHeaders = []string{"Meta-", "Tagging", "Acl", "Storage-Class"}
	sourceHeaders = []string{
		"Copy-Source", "Copy-Source-If-Match", "Copy-Source-If-None-Match", "Copy-Source-If-Modified-Since", "Copy-Source-If-Unmodified-Since",
	}
	// harmless has the headers of features that are not supported, with the values that ask for none of them.
	harmless = map[string][]string{
		"Acl":                        {"private", "bucket-owner-full-control"},
		"Storage-Class":              {storageClass},
		"Bucket-Object-Lock-Enabled": {"false", "False"},
	}
)

var routes = []route{
	{"ListBuckets", onService, "GET", "", []string{"prefix", "max-buckets", "continuation-token"}, nil, (*request).listBuckets},

	{"HeadBucket", onBucket, "HEAD", "", nil, nil, (*request).headBucket},
	{"CreateBucket", onBucket, "PUT", "", nil, []string{"Acl", "Bucket-Object-Lock-Enabled"}, (*request).createBucket},
	{"DeleteObjects", onBucket, "POST", "delete", nil, nil, (*request).deleteObjects},
	{"GetBucketLocation", onBucket, "GET", "location", nil, nil, (*request).getBucketLocation},
	{"ListMultipartUploads", onBucket, "GET", "uploads", []string{"prefix", "delimiter", "max-uploads", "key-marker", "upload-id-marker", "encoding-type"}, nil, (*request).listUploads},
	{"ListObjectsV2", onBucket, "GET", "list-type", append([]string{"start-after", "continuation-token", "fetch-owner"}, listParameters...), nil, (*request).listObjectsV2},
	{"ListObjects", onBucket, "GET", "", append([]string{"marker"}, listParameters...), nil, (*request).listObjects},

	{"HeadObject", onObject, "HEAD", "", readParameters, nil, (*request).getObject},
	{"GetObjectTagging", onObject, "GET", "tagging", nil, nil, (*request).getTagging},
	{"ListParts", onObject, "GET", "uploadId", []string{"max-parts", "part-number-marker"}, nil, (*request).listParts},
	{"GetObject", onObject, "GET", "", readParameters, nil, (*request).getObject},
	{"PutObjectTagging", onObject, "PUT", "tagging", nil, nil, (*request).putTagging},
	{"UploadPart", onObject, "PUT", "uploadId", []string{"partNumber"}, append([]string{"Copy-Source-Range"}, sourceHeaders...), (*request).putPart},
	{"PutObject", onObject, "PUT", "", nil, slices.Concat(createHeaders, sourceHeaders, []string{"Metadata-Directive", "Tagging-Directive"}), (*request).putObject},
	{"CreateMultipartUpload", onObject, "POST", "uploads", nil, createHeaders, (*request).createUpload},
	{"CompleteMultipartUpload", onObject, "POST", "uploadId", nil, []string{"Mp-Object-Size"}, (*request).completeUpload},
	{"DeleteObjectTagging", onObject, "DELETE", "tagging", nil, nil, (*request).deleteTagging},
	{"AbortMultipartUpload", onObject, "DELETE", "uploadId", nil, nil, (*request).abortUpload},
	{"DeleteObject", onObject, "DELETE", "", []string{"versionId"}, nil, (*request).deleteObject},
}

// copyNames has the calls that x-amz-copy-source makes of others.
var copyNames = map[string]string{"PutObject": "CopyObject", "UploadPart": "UploadPartCopy"}

// route finds the call that a request makes, if all that it asks for is supported.
func (r *request) route(at level) (route, error) {
	for _, rt := range routes {
		if rt.level == at && rt.method == r.Method && (rt.selector == "" || r.query.Has(rt.selector)) {
			if err := rt.checkParameters(r); err != nil {
				return rt, err
			}
			if r.copies() {
				rt.name = cmp.Or(copyNames[rt.name], rt.name)
			}
			return rt, rt.checkHeaders(r)
		}
	}
	for name := range r.query {
		if name != "x-id" {
			return route{}, notImplemented.because("%s with the parameter %q is not supported", r.Method, name)
		}
	}
	return route{}, notImplemented.because("%s of %s is not supported", r.Method, [...]string{"the service", "a bucket", "an object"}[at])
}

func (rt route) checkParameters(r *request) error {
	for name, values := range r.query {
		switch {
		case name == "x-id": // the SDKs' name for the call
		case name != rt.selector && !slices.Contains(rt.parameters, name):
			return notImplemented.because("%s with the parameter %q is not supported", r.Method, name)
		case len(values) > 1:
			return invalidArgument.because("the parameter %q is given twice", name)
		case name == "versionId" && values[0] != "null":
			return errVersioning
		case name == "encoding-type" && values[0] != "url":
			return invalidArgument.because("encoding-type must be url")
		}
	}
	return nil
}

func (rt route) checkHeaders(r *request) error {
	for header, values := range r.Header {
		name, ok := strings.CutPrefix(header, "X-Amz-")
		if !ok {
			continue
		}
		listed := func(entry string) bool {
			return name == entry || strings.HasSuffix(entry, "-") && strings.HasPrefix(name, entry)
		}
		if !slices.Contains(anyCallHeaders, name) && !slices.ContainsFunc(rt.headers, listed) {
			return notImplemented.because("the header %s is not supported in this call", strings.ToLower(header))
		}
		if allowed := harmless[name]; allowed != nil && !slices.Contains(allowed, strings.Join(values, ",")) {
			return notImplemented.because("the header %s is supported only as %s", strings.ToLower(header), allowed[0])
		}
	}
	return nil
}
