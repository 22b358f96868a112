// Enough of SQL's lexical rules to colour it, split it and complete it. Any text has tokens.

/** As a name, each of these needs quotes. */
export const RESERVED = new Set(
  `ALTER AND AS BETWEEN BY CASE CAST CONSTRAINT CREATE CROSS CUBE CURRENT_CATALOG CURRENT_DATE
  CURRENT_PATH CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DEALLOCATE
  DELETE DESCRIBE DISTINCT DROP ELSE END ESCAPE EXCEPT EXECUTE EXISTS EXTRACT FALSE FOR FROM FULL
  GROUP GROUPING HAVING IN INNER INSERT INTERSECT INTO IS JOIN JSON_ARRAY JSON_EXISTS JSON_OBJECT
  JSON_QUERY JSON_TABLE JSON_VALUE LEFT LIKE LISTAGG LOCALTIME LOCALTIMESTAMP NATURAL NORMALIZE NOT
  NULL ON OR ORDER OUTER PREPARE RECURSIVE RIGHT ROLLUP SELECT SKIP TABLE THEN TRIM TRUE UESCAPE
  UNION UNNEST USING VALUES WHEN WHERE WITH`.split(/\s+/),
);

export const KEYWORDS = new Set([
  ...RESERVED,
  ...`ALL ANALYZE ARRAY ASC BIGINT BOOLEAN CALL CATALOG CATALOGS COLUMN COLUMNS COMMIT DATE DECIMAL
  DESC DOUBLE EXPLAIN FETCH FILTER FOLLOWING FUNCTIONS IF INDEX INTEGER INTERVAL JOB JOBS LATERAL
  LIMIT MAINTAIN MATCHED MATERIALIZED MERGE NULLS OFFSET OVER PARTITION PAUSE PRECEDING REFRESH
  RENAME REPLACE REPLICATE RESET RESUME ROLLBACK ROWS SCHEMA SCHEMAS SESSION SET SHOW START STATS
  TABLES TIME TIMESTAMP TO TRANSACTION TRUNCATE UNBOUNDED UPDATE USE VARCHAR VIEW WINDOW
  ZONE`.split(/\s+/),
]);

/** @type {[Token["kind"], RegExp][]} What is left open runs to the end of the text. */
const PATTERNS = [
  ["comment", /--[^\n]*|\/\*[\s\S]*?(?:\*\/|$)/],
  ["string", /(?:'[^']*(?:'|$))+/],
  ["quoted", /(?:"[^"]*(?:"|$))+/],
  ["number", /\d[\d_]*(?:\.\d*)?(?:[eE][+-]?\d+)?/],
  ["word", /[\p{L}_][\p{L}\d_]*/u],
  ["symbol", /\S/],
];
const TOKEN = new RegExp(PATTERNS.map(([, pattern]) => `(${pattern.source})`).join("|"), "gu");

/**
 * @param {string} sql
 * @returns {Token[]}
 */
export function tokenize(sql) {
  return Array.from(sql.matchAll(TOKEN), (match) => {
    const [text, start] = [match[0], match.index];
    const end = start + text.length;
    const [kind] = PATTERNS[match.indexOf(text, 1) - 1];
    const isQualified = sql[start - 1] === "." || sql[end] === ".";
    const isKeyword = kind === "word" && !isQualified && KEYWORDS.has(text.toUpperCase());
    return { kind: isKeyword ? "keyword" : kind, text, start, end };
  });
}
