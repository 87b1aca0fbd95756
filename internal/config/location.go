package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/terracefs/terrace/internal/hostlist"
)

type scheme string

const (
	folder scheme = "file"
	export scheme = "nfs"
	bucket scheme = "s3"
)

// location is one of the places that a volume's url expands to.
type location struct {
	scheme scheme
	url    string
	host   string // an export's server, or a bucket
	port   string
	path   string // clean and absolute
	// hostIndex counts along the url's host list.
	hostIndex int
	// drive tells apart the locations on one host. It is empty unless the path holds a list.
	drive string
}

var (
	// Secrets may hold slashes, so a password is looked for beyond the first one.
	userInfo   = regexp.MustCompile(`://([^/]*@|[^/]*:[^@]*@)`)
	mountStyle = regexp.MustCompile(`^([\w.\[\],-]+):(/.*)$`)

	errCredentials = errors.New("holds credentials; remove them: S3 keys come from the AWS_* variables and files")
)

// locations expands a volume's url. Its errors never repeat what could be a secret.
func (p *parser) locations(text string) ([]location, error) {
	prefix, rest, isURL := strings.Cut(text, "://")
	kind := scheme(strings.ToLower(prefix))
	switch m := mountStyle.FindStringSubmatch(text); {
	case userInfo.MatchString(text):
		return nil, errCredentials
	case !isURL && m != nil:
		return nil, fmt.Errorf("%q is not a URL; write nfs://HOST/EXPORT or s3://BUCKET/PREFIX, as in \"nfs://%s%s\"", text, m[1], m[2])
	case !isURL:
		return expand("", text, p.folderAt)
	case kind == folder && strings.HasPrefix(rest, "/"):
		return expand("", rest, p.folderAt)
	case kind == "http" || kind == "https":
		return nil, errors.New("write a bucket as s3://BUCKET/PREFIX, and put the service's address in endpoint")
	case kind != export && kind != bucket:
		return nil, fmt.Errorf("unknown kind of URL %q; write a folder, nfs://HOST/EXPORT or s3://BUCKET/PREFIX", prefix+"://")
	}
	rest, query, _ := strings.Cut(rest, "?")
	query, err := parseQuery(kind, query)
	if err != nil {
		return nil, err
	}
	hosts, paths, _ := strings.Cut(rest, "/")
	if kind == export && !strings.Contains(rest, "/") {
		return nil, fmt.Errorf(`names no export; write one, as in "nfs://%s/export"`, hosts)
	}
	return expand(hosts, "/"+paths, func(host, path string) (location, error) { return remoteAt(kind, host, path, query) })
}

// expand calls at for each path on each host.
func expand(hostList, pathList string, at func(host, path string) (location, error)) ([]location, error) {
	hosts, err := hostlist.Expand(hostList)
	if err != nil {
		return nil, err
	}
	paths, err := hostlist.Expand(pathList)
	if err != nil {
		return nil, err
	}
	if len(hosts)*len(paths) > maxVolumes {
		return nil, errTooManyVolumes
	}
	var all []location
	for i, host := range hosts {
		for _, path := range paths {
			l, err := at(host, path)
			if err != nil {
				return nil, err
			}
			l.hostIndex, l.drive = i, listedNames(pathList, path)
			all = append(all, l)
		}
	}
	return all, nil
}

// listedNames joins the names in path that came from a list in pattern.
func listedNames(pattern, path string) string {
	var listed []string
	names := strings.Split(path, "/")
	for i, name := range strings.Split(pattern, "/") {
		if name != names[i] {
			listed = append(listed, names[i])
		}
	}
	return strings.Join(listed, "-")
}

func (p *parser) folderAt(_, text string) (location, error) {
	dir, err := p.path(text)
	return location{scheme: folder, url: dir, path: dir}, err
}

func remoteAt(kind scheme, host, dir, query string) (location, error) {
	// mount's HOST:/EXPORT leaves a colon behind when it is pasted into a URL.
	u, err := url.Parse(string(kind) + "://" + strings.TrimSuffix(host, ":") + dir)
	if err != nil || strings.Contains(dir, "#") {
		return location{}, errors.New("is not a valid URL; check the host and port, and write % as %25 and # as %23")
	}
	if slices.Contains(strings.Split(u.Path, "/"), "..") {
		return location{}, errors.New(`holds ".."; write the path in full`)
	}
	l := location{scheme: kind, host: u.Hostname(), port: cmp.Or(u.Port(), nfsPort), path: path.Clean(u.Path)}
	clean := url.URL{Scheme: string(kind), Host: u.Host, Path: l.path, RawQuery: query}
	switch {
	case kind == bucket && (u.Port() != "" || s3utils.CheckValidBucketName(l.host) != nil):
		return l, fmt.Errorf("%q is not a bucket's name; write s3://BUCKET/PREFIX, and put the service's address in endpoint", l.host)
	case kind == bucket:
		clean.Path = strings.TrimSuffix(l.path, "/")
	case !isHost(l.host) || !isPort(l.port):
		return l, fmt.Errorf("%q is not a host, or a host and port; write nfs://HOST[:PORT]/EXPORT", u.Host)
	default:
		l.host, clean.Host = strings.ToLower(l.host), strings.ToLower(u.Host)
	}
	l.url = clean.String()
	return l, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port != 0
}

// parseQuery returns a URL's options in one order.
func parseQuery(kind scheme, query string) (string, error) {
	switch {
	case query == "":
		return "", nil
	case kind == bucket:
		return "", errors.New("an S3 URL takes no options; use the keys endpoint and region, and AWS_* variables for credentials")
	}
	options, err := url.ParseQuery(strings.TrimRight(query, "/"))
	good := err == nil
	for key, ports := range options {
		good = good && (key == "mountport" || key == "rdmaport") && len(ports) == 1 && isPort(ports[0])
	}
	if !good {
		return "", errors.New("the options of an NFS URL are ?mountport=PORT&rdmaport=PORT")
	}
	return options.Encode(), nil
}

// server is equal for the locations whose paths are in one tree.
func (l location) server(endpoint string) string {
	return string(l.scheme) + " " + strings.ToLower(endpoint) + " " + net.JoinHostPort(l.host, l.port)
}

func parseEndpoint(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errCredentials
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !isHost(u.Hostname()) ||
		u.Port() != "" && !isPort(u.Port()) || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return "", errors.New(`expected the service's address alone, as in "https://s3.example.com"; the bucket belongs in url`)
	}
	return u.Scheme + "://" + u.Host, nil
}
