import js from "@eslint/js";

export default [
  js.configs.recommended,
  // The page's scripts share one scope, so it takes tsc, which reads them all at once, to know a name.
  {
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "prefer-const": "error",
    },
  },
  { files: ["src/**/*.js"], languageOptions: { sourceType: "script" } },
];
