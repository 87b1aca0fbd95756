package main

import (
	"fmt"
	"os"

	"github.com/terracefs/terrace/internal/testenv"
)

// postgres [SQL] runs SQL in the script's database. With none, it starts one and adds it to the configuration.
func postgres(t scriptT, args []string) {
	if len(args) > 0 {
		_, err := testenv.Query(t.ts.Getenv("STORE"), args[0])
		t.ts.Check(err)
		return
	}
	url, file := testenv.Postgres(t).URL("postgres"), t.ts.Getenv("TERRACE_CONFIG")
	t.ts.Setenv("STORE", url)
	t.ts.Check(os.WriteFile(file, fmt.Appendf([]byte(t.ts.ReadFile(file)), "store: %q\n", url), 0o600))
}
