//! The columns of each table, with Trino's names (two are misspelt there) and types.

use tpcdsgen::table::Table;
use tributary_spi::SqlType::{self, Bigint, Char, Date, Integer, Time};

const MONEY: SqlType = SqlType::decimal(7, 2);
const RATE: SqlType = SqlType::decimal(5, 2);

const fn varchar(length: u32) -> SqlType {
    SqlType::Varchar(Some(length))
}

#[rustfmt::skip]
pub(super) static COLUMNS: [(Table, &[(&str, SqlType)]); 25] = [
    (Table::CallCenter, &[
        ("cc_call_center_sk", Bigint), ("cc_call_center_id", Char(16)), ("cc_rec_start_date", Date),
        ("cc_rec_end_date", Date), ("cc_closed_date_sk", Integer), ("cc_open_date_sk", Integer),
        ("cc_name", varchar(50)), ("cc_class", varchar(50)), ("cc_employees", Integer), ("cc_sq_ft", Integer),
        ("cc_hours", Char(20)), ("cc_manager", varchar(40)), ("cc_mkt_id", Integer), ("cc_mkt_class", Char(50)),
        ("cc_mkt_desc", varchar(100)), ("cc_market_manager", varchar(40)), ("cc_division", Integer),
        ("cc_division_name", varchar(50)), ("cc_company", Integer), ("cc_company_name", Char(50)),
        ("cc_street_number", Char(10)), ("cc_street_name", varchar(60)), ("cc_street_type", Char(15)),
        ("cc_suite_number", Char(10)), ("cc_city", varchar(60)), ("cc_county", varchar(30)), ("cc_state", Char(2)),
        ("cc_zip", Char(10)), ("cc_country", varchar(20)), ("cc_gmt_offset", RATE), ("cc_tax_percentage", RATE),
    ]),
    (Table::CatalogPage, &[
        ("cp_catalog_page_sk", Bigint), ("cp_catalog_page_id", Char(16)), ("cp_start_date_sk", Integer),
        ("cp_end_date_sk", Integer), ("cp_department", varchar(50)), ("cp_catalog_number", Integer),
        ("cp_catalog_page_number", Integer), ("cp_description", varchar(100)), ("cp_type", varchar(100)),
    ]),
    (Table::CatalogReturns, &[
        ("cr_returned_date_sk", Bigint), ("cr_returned_time_sk", Bigint), ("cr_item_sk", Bigint),
        ("cr_refunded_customer_sk", Bigint), ("cr_refunded_cdemo_sk", Bigint), ("cr_refunded_hdemo_sk", Bigint),
        ("cr_refunded_addr_sk", Bigint), ("cr_returning_customer_sk", Bigint), ("cr_returning_cdemo_sk", Bigint),
        ("cr_returning_hdemo_sk", Bigint), ("cr_returning_addr_sk", Bigint), ("cr_call_center_sk", Bigint),
        ("cr_catalog_page_sk", Bigint), ("cr_ship_mode_sk", Bigint), ("cr_warehouse_sk", Bigint),
        ("cr_reason_sk", Bigint), ("cr_order_number", Bigint), ("cr_return_quantity", Integer),
        ("cr_return_amount", MONEY), ("cr_return_tax", MONEY), ("cr_return_amt_inc_tax", MONEY), ("cr_fee", MONEY),
        ("cr_return_ship_cost", MONEY), ("cr_refunded_cash", MONEY), ("cr_reversed_charge", MONEY),
        ("cr_store_credit", MONEY), ("cr_net_loss", MONEY),
    ]),
    (Table::CatalogSales, &[
        ("cs_sold_date_sk", Bigint), ("cs_sold_time_sk", Bigint), ("cs_ship_date_sk", Bigint),
        ("cs_bill_customer_sk", Bigint), ("cs_bill_cdemo_sk", Bigint), ("cs_bill_hdemo_sk", Bigint),
        ("cs_bill_addr_sk", Bigint), ("cs_ship_customer_sk", Bigint), ("cs_ship_cdemo_sk", Bigint),
        ("cs_ship_hdemo_sk", Bigint), ("cs_ship_addr_sk", Bigint), ("cs_call_center_sk", Bigint),
        ("cs_catalog_page_sk", Bigint), ("cs_ship_mode_sk", Bigint), ("cs_warehouse_sk", Bigint),
        ("cs_item_sk", Bigint), ("cs_promo_sk", Bigint), ("cs_order_number", Bigint), ("cs_quantity", Integer),
        ("cs_wholesale_cost", MONEY), ("cs_list_price", MONEY), ("cs_sales_price", MONEY),
        ("cs_ext_discount_amt", MONEY), ("cs_ext_sales_price", MONEY), ("cs_ext_wholesale_cost", MONEY),
        ("cs_ext_list_price", MONEY), ("cs_ext_tax", MONEY), ("cs_coupon_amt", MONEY), ("cs_ext_ship_cost", MONEY),
        ("cs_net_paid", MONEY), ("cs_net_paid_inc_tax", MONEY), ("cs_net_paid_inc_ship", MONEY),
        ("cs_net_paid_inc_ship_tax", MONEY), ("cs_net_profit", MONEY),
    ]),
    (Table::Customer, &[
        ("c_customer_sk", Bigint), ("c_customer_id", Char(16)), ("c_current_cdemo_sk", Bigint),
        ("c_current_hdemo_sk", Bigint), ("c_current_addr_sk", Bigint), ("c_first_shipto_date_sk", Bigint),
        ("c_first_sales_date_sk", Bigint), ("c_salutation", Char(10)), ("c_first_name", Char(20)),
        ("c_last_name", Char(30)), ("c_preferred_cust_flag", Char(1)), ("c_birth_day", Integer),
        ("c_birth_month", Integer), ("c_birth_year", Integer), ("c_birth_country", varchar(20)),
        ("c_login", Char(13)), ("c_email_address", Char(50)), ("c_last_review_date_sk", Bigint),
    ]),
    (Table::CustomerAddress, &[
        ("ca_address_sk", Bigint), ("ca_address_id", Char(16)), ("ca_street_number", Char(10)),
        ("ca_street_name", varchar(60)), ("ca_street_type", Char(15)), ("ca_suite_number", Char(10)),
        ("ca_city", varchar(60)), ("ca_county", varchar(30)), ("ca_state", Char(2)), ("ca_zip", Char(10)),
        ("ca_country", varchar(20)), ("ca_gmt_offset", RATE), ("ca_location_type", Char(20)),
    ]),
    (Table::CustomerDemographics, &[
        ("cd_demo_sk", Bigint), ("cd_gender", Char(1)), ("cd_marital_status", Char(1)),
        ("cd_education_status", Char(20)), ("cd_purchase_estimate", Integer), ("cd_credit_rating", Char(10)),
        ("cd_dep_count", Integer), ("cd_dep_employed_count", Integer), ("cd_dep_college_count", Integer),
    ]),
    (Table::DateDim, &[
        ("d_date_sk", Bigint), ("d_date_id", Char(16)), ("d_date", Date), ("d_month_seq", Integer),
        ("d_week_seq", Integer), ("d_quarter_seq", Integer), ("d_year", Integer), ("d_dow", Integer),
        ("d_moy", Integer), ("d_dom", Integer), ("d_qoy", Integer), ("d_fy_year", Integer),
        ("d_fy_quarter_seq", Integer), ("d_fy_week_seq", Integer), ("d_day_name", Char(9)),
        ("d_quarter_name", Char(6)), ("d_holiday", Char(1)), ("d_weekend", Char(1)), ("d_following_holiday", Char(1)),
        ("d_first_dom", Integer), ("d_last_dom", Integer), ("d_same_day_ly", Integer), ("d_same_day_lq", Integer),
        ("d_current_day", Char(1)), ("d_current_week", Char(1)), ("d_current_month", Char(1)),
        ("d_current_quarter", Char(1)), ("d_current_year", Char(1)),
    ]),
    (Table::DbgenVersion, &[
        ("dv_version", varchar(16)), ("dv_create_date", Date), ("dv_create_time", Time(3)),
        ("dv_cmdline_args", varchar(200)),
    ]),
    (Table::HouseholdDemographics, &[
        ("hd_demo_sk", Bigint), ("hd_income_band_sk", Bigint), ("hd_buy_potential", Char(15)),
        ("hd_dep_count", Integer), ("hd_vehicle_count", Integer),
    ]),
    (Table::IncomeBand, &[
        ("ib_income_band_sk", Bigint), ("ib_lower_bound", Integer), ("ib_upper_bound", Integer),
    ]),
    (Table::Inventory, &[
        ("inv_date_sk", Bigint), ("inv_item_sk", Bigint), ("inv_warehouse_sk", Bigint),
        ("inv_quantity_on_hand", Integer),
    ]),
    (Table::Item, &[
        ("i_item_sk", Bigint), ("i_item_id", Char(16)), ("i_rec_start_date", Date), ("i_rec_end_date", Date),
        ("i_item_desc", varchar(200)), ("i_current_price", MONEY), ("i_wholesale_cost", MONEY),
        ("i_brand_id", Integer), ("i_brand", Char(50)), ("i_class_id", Integer), ("i_class", Char(50)),
        ("i_category_id", Integer), ("i_category", Char(50)), ("i_manufact_id", Integer), ("i_manufact", Char(50)),
        ("i_size", Char(20)), ("i_formulation", Char(20)), ("i_color", Char(20)), ("i_units", Char(10)),
        ("i_container", Char(10)), ("i_manager_id", Integer), ("i_product_name", Char(50)),
    ]),
    (Table::Promotion, &[
        ("p_promo_sk", Bigint), ("p_promo_id", Char(16)), ("p_start_date_sk", Bigint), ("p_end_date_sk", Bigint),
        ("p_item_sk", Bigint), ("p_cost", SqlType::decimal(15, 2)), ("p_response_targe", Integer),
        ("p_promo_name", Char(50)), ("p_channel_dmail", Char(1)), ("p_channel_email", Char(1)),
        ("p_channel_catalog", Char(1)), ("p_channel_tv", Char(1)), ("p_channel_radio", Char(1)),
        ("p_channel_press", Char(1)), ("p_channel_event", Char(1)), ("p_channel_demo", Char(1)),
        ("p_channel_details", varchar(100)), ("p_purpose", Char(15)), ("p_discount_active", Char(1)),
    ]),
    (Table::Reason, &[
        ("r_reason_sk", Bigint), ("r_reason_id", Char(16)), ("r_reason_desc", Char(100)),
    ]),
    (Table::ShipMode, &[
        ("sm_ship_mode_sk", Bigint), ("sm_ship_mode_id", Char(16)), ("sm_type", Char(30)), ("sm_code", Char(10)),
        ("sm_carrier", Char(20)), ("sm_contract", Char(20)),
    ]),
    (Table::Store, &[
        ("s_store_sk", Bigint), ("s_store_id", Char(16)), ("s_rec_start_date", Date), ("s_rec_end_date", Date),
        ("s_closed_date_sk", Bigint), ("s_store_name", varchar(50)), ("s_number_employees", Integer),
        ("s_floor_space", Integer), ("s_hours", Char(20)), ("s_manager", varchar(40)), ("s_market_id", Integer),
        ("s_geography_class", varchar(100)), ("s_market_desc", varchar(100)), ("s_market_manager", varchar(40)),
        ("s_division_id", Integer), ("s_division_name", varchar(50)), ("s_company_id", Integer),
        ("s_company_name", varchar(50)), ("s_street_number", varchar(10)), ("s_street_name", varchar(60)),
        ("s_street_type", Char(15)), ("s_suite_number", Char(10)), ("s_city", varchar(60)), ("s_county", varchar(30)),
        ("s_state", Char(2)), ("s_zip", Char(10)), ("s_country", varchar(20)), ("s_gmt_offset", RATE),
        ("s_tax_precentage", RATE),
    ]),
    (Table::StoreReturns, &[
        ("sr_returned_date_sk", Bigint), ("sr_return_time_sk", Bigint), ("sr_item_sk", Bigint),
        ("sr_customer_sk", Bigint), ("sr_cdemo_sk", Bigint), ("sr_hdemo_sk", Bigint), ("sr_addr_sk", Bigint),
        ("sr_store_sk", Bigint), ("sr_reason_sk", Bigint), ("sr_ticket_number", Bigint),
        ("sr_return_quantity", Integer), ("sr_return_amt", MONEY), ("sr_return_tax", MONEY),
        ("sr_return_amt_inc_tax", MONEY), ("sr_fee", MONEY), ("sr_return_ship_cost", MONEY),
        ("sr_refunded_cash", MONEY), ("sr_reversed_charge", MONEY), ("sr_store_credit", MONEY),
        ("sr_net_loss", MONEY),
    ]),
    (Table::StoreSales, &[
        ("ss_sold_date_sk", Bigint), ("ss_sold_time_sk", Bigint), ("ss_item_sk", Bigint), ("ss_customer_sk", Bigint),
        ("ss_cdemo_sk", Bigint), ("ss_hdemo_sk", Bigint), ("ss_addr_sk", Bigint), ("ss_store_sk", Bigint),
        ("ss_promo_sk", Bigint), ("ss_ticket_number", Bigint), ("ss_quantity", Integer), ("ss_wholesale_cost", MONEY),
        ("ss_list_price", MONEY), ("ss_sales_price", MONEY), ("ss_ext_discount_amt", MONEY),
        ("ss_ext_sales_price", MONEY), ("ss_ext_wholesale_cost", MONEY), ("ss_ext_list_price", MONEY),
        ("ss_ext_tax", MONEY), ("ss_coupon_amt", MONEY), ("ss_net_paid", MONEY), ("ss_net_paid_inc_tax", MONEY),
        ("ss_net_profit", MONEY),
    ]),
    (Table::TimeDim, &[
        ("t_time_sk", Bigint), ("t_time_id", Char(16)), ("t_time", Integer), ("t_hour", Integer),
        ("t_minute", Integer), ("t_second", Integer), ("t_am_pm", Char(2)), ("t_shift", Char(20)),
        ("t_sub_shift", Char(20)), ("t_meal_time", Char(20)),
    ]),
    (Table::Warehouse, &[
        ("w_warehouse_sk", Bigint), ("w_warehouse_id", Char(16)), ("w_warehouse_name", varchar(20)),
        ("w_warehouse_sq_ft", Integer), ("w_street_number", Char(10)), ("w_street_name", varchar(60)),
        ("w_street_type", Char(15)), ("w_suite_number", Char(10)), ("w_city", varchar(60)), ("w_county", varchar(30)),
        ("w_state", Char(2)), ("w_zip", Char(10)), ("w_country", varchar(20)), ("w_gmt_offset", RATE),
    ]),
    (Table::WebPage, &[
        ("wp_web_page_sk", Bigint), ("wp_web_page_id", Char(16)), ("wp_rec_start_date", Date),
        ("wp_rec_end_date", Date), ("wp_creation_date_sk", Bigint), ("wp_access_date_sk", Bigint),
        ("wp_autogen_flag", Char(1)), ("wp_customer_sk", Bigint), ("wp_url", varchar(100)), ("wp_type", Char(50)),
        ("wp_char_count", Integer), ("wp_link_count", Integer), ("wp_image_count", Integer),
        ("wp_max_ad_count", Integer),
    ]),
    (Table::WebReturns, &[
        ("wr_returned_date_sk", Bigint), ("wr_returned_time_sk", Bigint), ("wr_item_sk", Bigint),
        ("wr_refunded_customer_sk", Bigint), ("wr_refunded_cdemo_sk", Bigint), ("wr_refunded_hdemo_sk", Bigint),
        ("wr_refunded_addr_sk", Bigint), ("wr_returning_customer_sk", Bigint), ("wr_returning_cdemo_sk", Bigint),
        ("wr_returning_hdemo_sk", Bigint), ("wr_returning_addr_sk", Bigint), ("wr_web_page_sk", Bigint),
        ("wr_reason_sk", Bigint), ("wr_order_number", Bigint), ("wr_return_quantity", Integer),
        ("wr_return_amt", MONEY), ("wr_return_tax", MONEY), ("wr_return_amt_inc_tax", MONEY), ("wr_fee", MONEY),
        ("wr_return_ship_cost", MONEY), ("wr_refunded_cash", MONEY), ("wr_reversed_charge", MONEY),
        ("wr_account_credit", MONEY), ("wr_net_loss", MONEY),
    ]),
    (Table::WebSales, &[
        ("ws_sold_date_sk", Bigint), ("ws_sold_time_sk", Bigint), ("ws_ship_date_sk", Bigint), ("ws_item_sk", Bigint),
        ("ws_bill_customer_sk", Bigint), ("ws_bill_cdemo_sk", Bigint), ("ws_bill_hdemo_sk", Bigint),
        ("ws_bill_addr_sk", Bigint), ("ws_ship_customer_sk", Bigint), ("ws_ship_cdemo_sk", Bigint),
        ("ws_ship_hdemo_sk", Bigint), ("ws_ship_addr_sk", Bigint), ("ws_web_page_sk", Bigint),
        ("ws_web_site_sk", Bigint), ("ws_ship_mode_sk", Bigint), ("ws_warehouse_sk", Bigint), ("ws_promo_sk", Bigint),
        ("ws_order_number", Bigint), ("ws_quantity", Integer), ("ws_wholesale_cost", MONEY), ("ws_list_price", MONEY),
        ("ws_sales_price", MONEY), ("ws_ext_discount_amt", MONEY), ("ws_ext_sales_price", MONEY),
        ("ws_ext_wholesale_cost", MONEY), ("ws_ext_list_price", MONEY), ("ws_ext_tax", MONEY),
        ("ws_coupon_amt", MONEY), ("ws_ext_ship_cost", MONEY), ("ws_net_paid", MONEY), ("ws_net_paid_inc_tax", MONEY),
        ("ws_net_paid_inc_ship", MONEY), ("ws_net_paid_inc_ship_tax", MONEY), ("ws_net_profit", MONEY),
    ]),
    (Table::WebSite, &[
        ("web_site_sk", Bigint), ("web_site_id", Char(16)), ("web_rec_start_date", Date), ("web_rec_end_date", Date),
        ("web_name", varchar(50)), ("web_open_date_sk", Bigint), ("web_close_date_sk", Bigint),
        ("web_class", varchar(50)), ("web_manager", varchar(40)), ("web_mkt_id", Integer),
        ("web_mkt_class", varchar(50)), ("web_mkt_desc", varchar(100)), ("web_market_manager", varchar(40)),
        ("web_company_id", Integer), ("web_company_name", Char(50)), ("web_street_number", Char(10)),
        ("web_street_name", varchar(60)), ("web_street_type", Char(15)), ("web_suite_number", Char(10)),
        ("web_city", varchar(60)), ("web_county", varchar(30)), ("web_state", Char(2)), ("web_zip", Char(10)),
        ("web_country", varchar(20)), ("web_gmt_offset", RATE), ("web_tax_percentage", RATE),
    ]),
];
