// The form that asks for a token.
import { h } from "./dom.js";

// whyNoToken is empty if a header can carry the text.
export const whyNoToken = (text) => (/^[!-~]{1,1024}$/.test(text) ? "" : "That is not a token. Paste the one line that the file holds.");

export function signInForm(problem, signIn) {
  const submit = (event) => {
    event.preventDefault();
    signIn(event.target.querySelector("input").value.trim());
  };
  // The field has no name, so even a form that was sent would not put the token in a URL.
  return h("form", { id: "sign-in", class: "card", onsubmit: submit },
    h("h1", {}, "Sign in"),
    h("p", { class: "note" }, "Paste the contents of ", h("code", {}, "read-only.token"), ", from the mds's data folder. It stays in this tab."),
    h("label", { for: "token" }, "Token"),
    h("input", { id: "token", type: "password", autocomplete: "off", required: true }),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "problem", role: "alert" }, problem));
}
